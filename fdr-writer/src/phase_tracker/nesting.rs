//! The cycles and phases that are open on a thread.
//!
//! They are followed even while nothing is recorded, so that a start or a stop makes no end an error.

use std::cell::RefCell;

use fdr_format::extension::{Phase, PhaseKind};
use fdr_ring::{Ending, Owner, PhaseRecord, Phases};

use crate::state::recorder::{self, Recorder};
use crate::thread;
use crate::types::phases::{Error, Kind, MAX_DEPTH, MAX_NAME_BYTES};

const _: () = assert!(MAX_NAME_BYTES == fdr_ring::MAX_PHASE_NAME_BYTES);

thread_local! {
    // It has no destructor, so it can be used at any time in a thread's life.
    static NESTING: RefCell<Nesting> = const {
        RefCell::new(Nesting {
            recording: None,
            open: [Open::unseen(Kind::Cycle); _],
            depth: 0,
            excess: 0,
        })
    };
}

pub fn begin(kind: Kind, name: &[u8], tick: Option<u64>) -> Result<(), Error> {
    with_nesting(tick, |nesting, target| nesting.begin(target, kind, name))
}

pub fn end(kind: Kind, tick: Option<u64>) -> Result<(), Error> {
    with_nesting(tick, |nesting, target| nesting.end(target, kind))
}

fn with_nesting(
    tick: Option<u64>,
    work: impl FnOnce(&mut Nesting, Option<Target>) -> Result<(), Error>,
) -> Result<(), Error> {
    NESTING.with(|nesting| {
        let mut nesting = nesting.try_borrow_mut().map_err(|_| Error::Interrupted)?;
        let target = recorder::active().and_then(|recorder| Target::new(recorder, tick));
        nesting.notice(target);
        work(&mut nesting, target)
    })
}

/// Where a begin or an end goes, and when it happens.
#[derive(Clone, Copy)]
struct Target {
    region: Phases<'static>,
    epoch: u32,
    /// `None` if the ring has no room for the thread.
    owner: Option<Owner>,
    tick: u64,
}

impl Target {
    fn new(recorder: &'static Recorder, tick: Option<u64>) -> Option<Self> {
        let (region, owner) = (
            recorder.ring_with_samples().phases()?,
            thread::owner(recorder),
        );
        let now = recorder.clock.now();
        // A program may record nothing else that would do it.
        recorder.ring.refine_calibration(recorder.clock, now);
        Some(Self {
            region,
            epoch: recorder.epoch,
            owner,
            tick: tick.unwrap_or(now),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// It began outside this recording, or in the parent process. Those inside it stand alone.
    Unseen,
    /// It could not be recorded, nor can its phases.
    Dropped,
    /// Its slot, and its id.
    InSlot(u32, u64),
}

#[derive(Clone, Copy)]
struct Open {
    kind: Kind,
    status: Status,
    /// It has no cycle around it, or is one.
    is_root: bool,
    /// It is a pause, or inside one.
    is_paused: bool,
    /// The level of the phases directly inside it.
    inner_level: u16,
    cycle: u64,
    /// The latest time of its cycle so far.
    latest: u64,
    phases_so_far: u64,
}

impl Open {
    const fn unseen(kind: Kind) -> Self {
        Self {
            kind,
            status: Status::Unseen,
            is_root: true,
            is_paused: false,
            inner_level: 0,
            cycle: 0,
            latest: 0,
            phases_so_far: 0,
        }
    }
}

struct Nesting {
    /// The epoch and the thread that the open ones were recorded under.
    recording: Option<(u32, Option<Owner>)>,
    open: [Open; MAX_DEPTH],
    depth: usize,
    /// How many more are open than fit.
    excess: u64,
}

impl Nesting {
    /// After a stop, a start or a fork, the slots are not this thread's any more.
    fn notice(&mut self, target: Option<Target>) {
        let recording = target.map(|target| (target.epoch, target.owner));
        if std::mem::replace(&mut self.recording, recording) != recording {
            for open in &mut self.open[..self.depth] {
                *open = Open::unseen(open.kind);
            }
        }
    }

    fn begin(&mut self, target: Option<Target>, kind: Kind, name: &[u8]) -> Result<(), Error> {
        if self.depth == MAX_DEPTH {
            self.excess += 1;
            self.open[MAX_DEPTH - 1].phases_so_far += u64::from(kind != Kind::Cycle);
            target.inspect(|target| target.region.count_dropped());
            return Err(Error::TooDeep);
        }
        let outer = self.open[..self.depth].last().copied();
        let (open, outcome) = match target {
            Some(target) => record(target, outer, kind, name),
            None => (Open::unseen(kind), Ok(())),
        };
        self.open[self.depth] = open;
        self.depth += 1;
        outcome
    }

    fn end(&mut self, target: Option<Target>, kind: Kind) -> Result<(), Error> {
        if self.excess > 0 {
            self.excess -= 1;
            return Ok(());
        }
        let open = &self.open[..self.depth];
        let index = open
            .iter()
            .rposition(|open| open.kind == kind || open.kind == Kind::Cycle)
            .filter(|&index| open[index].kind == kind)
            .ok_or(Error::NotOpen)?;
        let mut outcome = Ok(());
        while self.depth > index + 1 {
            self.close_innermost(target, None);
            outcome = Err(Error::LeftOpen);
        }
        let Open { status, latest, .. } = self.open[index];
        let tick = target
            .map(|target| target.tick)
            .filter(|&tick| tick >= latest);
        if tick.is_none() && matches!(status, Status::InSlot(..)) {
            outcome = Err(Error::OutOfOrder);
        }
        self.close_innermost(target, tick);
        outcome
    }

    /// Without a tick, it is unfinished.
    fn close_innermost(&mut self, target: Option<Target>, tick: Option<u64>) {
        self.depth -= 1;
        let mut open = self.open[self.depth];
        if let (Some(target), Status::InSlot(slot, id)) = (target, open.status) {
            open.latest = tick.unwrap_or(open.latest);
            let ending = Ending {
                tick: open.latest,
                is_known: tick.is_some(),
                phases_so_far: open.phases_so_far,
            };
            target.region.close(slot, id, ending);
        }
        if let Some(parent) = self.open[..self.depth].last_mut().filter(|_| !open.is_root) {
            (parent.latest, parent.phases_so_far) = (open.latest, open.phases_so_far);
        }
    }
}

/// Records the start of a cycle or a phase inside `outer`, or counts it as dropped.
fn record(
    target: Target,
    outer: Option<Open>,
    kind: Kind,
    name: &[u8],
) -> (Open, Result<(), Error>) {
    let parent = outer.filter(|outer| kind != Kind::Cycle && outer.status != Status::Unseen);
    let inherited = parent.unwrap_or(Open::unseen(kind));
    let (is_phase, inside_pause) = (
        kind != Kind::Cycle,
        outer.is_some_and(|outer| outer.is_paused),
    );
    let mut open = Open {
        kind,
        status: Status::Dropped,
        is_root: parent.is_none(),
        is_paused: inside_pause || kind == Kind::Pause,
        inner_level: inherited.inner_level + u16::from(is_phase),
        phases_so_far: inherited.phases_so_far + u64::from(is_phase),
        ..inherited
    };
    let is_in_order = target.tick >= inherited.latest;
    let owner = target
        .owner
        .filter(|_| is_in_order && inherited.status != Status::Dropped);
    let opened = owner.and_then(|owner| {
        let mut phase = Phase::default();
        (phase.pid, phase.tid, phase.incarnation) = (owner.pid, owner.tid, owner.incarnation);
        phase.kind = match kind {
            Kind::Cycle => PhaseKind::Cycle,
            Kind::Pause => PhaseKind::Pause,
            Kind::Concurrent => PhaseKind::Concurrent,
        };
        (phase.cycle, phase.level) = (inherited.cycle, inherited.inner_level);
        (phase.start_tick, phase.inside_pause) = (target.tick, inside_pause);
        (phase.phases_so_far, phase.name) = (open.phases_so_far, shortened(name));
        target.region.open(PhaseRecord::new(&phase))
    });
    match opened {
        Some((slot, id)) => {
            (open.status, open.latest) = (Status::InSlot(slot, id), target.tick);
            open.cycle = parent.map_or(id, |parent| parent.cycle);
        }
        None => target.region.count_dropped(),
    }
    (open, is_in_order.then_some(()).ok_or(Error::OutOfOrder))
}

/// Cuts a long name, between two characters if it is UTF-8.
fn shortened(name: &[u8]) -> &[u8] {
    let splits_nothing = |&end: &usize| name.get(end).is_none_or(|byte| byte & 0xc0 != 0x80);
    let end = (MAX_NAME_BYTES - 3..=MAX_NAME_BYTES).rfind(splits_nothing);
    &name[..name.len().min(end.unwrap_or(MAX_NAME_BYTES))]
}
