//! One thread of the imaginary program.

use fastrand::Rng;

use crate::{Fate, Layout, Recipe, TrueCall};

pub(crate) enum Record {
    /// `kind` is XRay's number for it.
    Function {
        kind: u8,
        id: u32,
        argument: Option<u64>,
    },
    Event(Vec<u8>),
}

pub(crate) struct Run {
    pub tid: u32,
    /// With strictly rising ticks.
    pub records: Vec<(u64, Record)>,
    pub calls: Vec<TrueCall>,
    open: Vec<TrueCall>,
    tick: u64,
}

const DEEPEST: usize = 12;

pub(crate) fn run(recipe: &Recipe, tid: u32, random: &mut Rng) -> Run {
    let tick = 1_000_000_000_000 + random.u64(..100_000);
    let mut run = Run {
        tid,
        records: Vec::new(),
        calls: Vec::new(),
        open: Vec::new(),
        tick,
    };
    let mut lost_entries = if recipe.ragged { random.u32(1..5) } else { 0 };
    let has_events = recipe.events && matches!(recipe.layout, Layout::Fdr(_));
    loop {
        let winds_down = run.calls.len() + run.open.len() >= recipe.calls;
        if winds_down && (recipe.ragged || run.open.is_empty()) {
            break;
        }
        let is_long = recipe.long_gaps && random.u32(..200) == 0;
        run.spend(if is_long {
            (1 << 31) + random.u64(..1 << 33) - 1
        } else {
            random.u64(1..5000)
        });
        let id = random.u32(1..=recipe.functions);
        match random.u32(..100) {
            0..4 if has_events => {
                let payload = (0..random.usize(1..40)).map(|_| random.u8(..)).collect();
                run.records.push((run.tick, Record::Event(payload)));
            }
            4..8 if recipe.exceptions && run.open.len() > 1 => {
                run.throw(random.usize(..run.open.len() - 1))
            }
            8..50 if run.open.is_empty() && lost_entries > 0 => {
                lost_entries -= 1;
                run.begin(id, None);
                run.record(1, id, None);
                run.end(Fate::EntryLost);
            }
            choice
                if run.open.is_empty()
                    || choice % 2 == 0 && run.open.len() < DEEPEST && !winds_down =>
            {
                let argument = (recipe.arguments && random.u32(..5) == 0).then(|| random.u64(..));
                run.begin(id, argument);
                run.record(if argument.is_some() { 3 } else { 0 }, id, argument);
            }
            _ => run.exit(if recipe.tail_calls && random.u32(..5) == 0 {
                2
            } else {
                1
            }),
        }
    }
    while !run.open.is_empty() {
        run.end(Fate::Unfinished);
    }
    run
}

fn function(call: &TrueCall) -> u32 {
    call.path[call.path.len() - 1]
}

impl Run {
    fn spend(&mut self, ticks: u64) {
        self.tick += ticks;
        if let Some(innermost) = self.open.last_mut() {
            innermost.self_ticks += ticks;
        }
    }

    fn record(&mut self, kind: u8, id: u32, argument: Option<u64>) {
        self.records
            .push((self.tick, Record::Function { kind, id, argument }));
    }

    fn begin(&mut self, id: u32, argument: Option<u64>) {
        let path = self.open.iter().map(function).chain([id]).collect();
        let (tid, start, fate) = (self.tid, self.tick, Fate::Complete);
        self.open.push(TrueCall {
            tid,
            start,
            path,
            end: 0,
            self_ticks: 0,
            argument,
            fate,
        });
    }

    fn end(&mut self, fate: Fate) {
        self.calls.extend(self.open.pop().map(|call| TrueCall {
            end: self.tick,
            fate,
            ..call
        }));
    }

    fn exit(&mut self, kind: u8) {
        self.record(kind, function(&self.open[self.open.len() - 1]), None);
        self.end(Fate::Complete);
    }

    /// Unwinds to the call at `depth`, which returns. The innermost call of its function is the one
    /// that catches, since a log could not show any other.
    fn throw(&mut self, depth: usize) {
        let catcher = function(&self.open[depth]);
        while self.open.last().map(function) != Some(catcher) {
            self.end(Fate::Unwound);
        }
        self.exit(1);
    }
}
