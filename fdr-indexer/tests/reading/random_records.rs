//! Random records, against a reference pairer that applies the rules in the plainest way.

use fdr_format::{FunctionKind, FunctionRecord, Header, LogBuilder, Record, Wallclock};
use fdr_indexer::{CallStatus, Error, MAX_DEPTH};
use pretty_assertions::assert_eq;

use crate::support::*;

#[derive(Default)]
struct ReferencePairer {
    open: Vec<SeenCall>,
    ended: Vec<SeenCall>,
    tick: u64,
}

impl ReferencePairer {
    fn end(&mut self, status: CallStatus) {
        let call = self.open.pop().unwrap();
        let is_untrusted = call.status == CallStatus::Untrusted && status != CallStatus::Unfinished;
        self.ended.push(SeenCall {
            end: self.tick,
            status: if is_untrusted { call.status } else { status },
            ..call
        });
    }

    fn record(&mut self, tick: u64, is_entry: bool, id: u32) {
        if tick < self.tick {
            self.open
                .iter_mut()
                .for_each(|call| call.status = CallStatus::Untrusted);
        } else if let Some(innermost) = self.open.last_mut() {
            innermost.self_ticks += tick - self.tick;
        }
        self.tick = tick;
        let nearest = self
            .open
            .iter()
            .rposition(|call| call.path.last() == Some(&id))
            .filter(|_| !is_entry);
        if let Some(index) = nearest {
            (index + 1..self.open.len()).for_each(|_| self.end(CallStatus::Unwound));
            return self.end(CallStatus::Complete);
        }
        let path = self
            .open
            .iter()
            .map(|call| *call.path.last().unwrap())
            .chain([id])
            .collect();
        let status = CallStatus::Complete;
        self.open.push(SeenCall {
            tid: 1,
            start: tick,
            path,
            end: 0,
            self_ticks: 0,
            argument: None,
            status,
        });
        if !is_entry {
            self.end(CallStatus::EntryLost);
        }
    }
}

#[test]
fn every_way_of_reading_agrees_with_the_reference_pairer() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (functions, disorder, entries) =
            (random.u32(2..200), random.u32(1..30), random.u32(45..60));
        let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 20));
        let (mut reference, mut tick) = (ReferencePairer::default(), 1_000_000);
        // Some blocks are so long that they are decoded in several runs.
        let (records, per_block, entries) = match seed % 5 {
            0 => (9000, 3000, 48),
            _ => (1200, 60, entries),
        };
        for index in 0..records {
            if index == 0 || random.u32(..per_block) == 0 {
                builder.begin_block_at(
                    1,
                    1,
                    tick,
                    Wallclock {
                        seconds: 0,
                        microseconds: index,
                    },
                );
            }
            if random.u32(..records / 3) == 0 {
                tick -= 500;
                builder.add(Record::TscWrap { tick });
            }
            let is_entry = random.u32(..100) < entries;
            let innermost = reference
                .open
                .last()
                .filter(|_| !is_entry && random.u32(..100) >= disorder);
            let id = innermost.map_or_else(
                || random.u32(1..=functions),
                |call| *call.path.last().unwrap(),
            );
            let (kind, delta) = (
                if is_entry {
                    FunctionKind::Enter
                } else {
                    FunctionKind::Exit
                },
                random.u32(..20),
            );
            builder.add(Record::Function(FunctionRecord { kind, id, delta }));
            tick += u64::from(delta);
            reference.record(tick, is_entry, id);
        }
        (0..reference.open.len()).for_each(|_| reference.end(CallStatus::Unfinished));

        let log = open(&builder.finish());
        assert!(calls(&log) == reference.ended, "seed {seed}");
        assert!(calls_on(5, &log) == reference.ended, "seed {seed}");
        let mut in_parts = Collector::default();
        log.call_parts(100)
            .for_each(|part| part.unwrap().visit(&mut in_parts).unwrap());
        assert!(in_parts.calls == reference.ended, "seed {seed}");
        assert!(calls(&rewritten(&log)) == reference.ended, "seed {seed}");
    }
}

#[test]
fn stray_exits_do_not_each_search_a_deep_stack() {
    let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 30));
    builder.begin_block(1, 1, 0);
    (1..=200_000).for_each(|id| _ = builder.enter(id, 1));
    (1..=200_000).for_each(|_| _ = builder.exit(250_000, 1));
    builder.exit(1, 1);
    let log = open(&builder.finish());
    let count = |status| {
        log.threads()[0]
            .calls()
            .filter(|call| call.status == status)
            .count()
    };
    assert_eq!(
        [
            CallStatus::EntryLost,
            CallStatus::Unwound,
            CallStatus::Complete
        ]
        .map(count),
        [200_000, 199_999, 1]
    );
}

#[test]
fn nesting_beyond_the_limit_is_refused() {
    let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 30));
    builder.begin_block(1, 7, 0);
    (0..=MAX_DEPTH).for_each(|_| _ = builder.enter(1, 1));
    assert!(matches!(
        open(&builder.finish()).fold_calls(|| ()),
        Err(Error::TooDeep {
            tid: 7,
            offset: 32,
            ..
        })
    ));
}

#[test]
fn a_clock_that_passes_the_largest_tick_is_damage() {
    let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
    builder.begin_block(1, 1, u64::MAX - 60);
    builder.enter(1, 0).exit(1, 100);
    let log = open(&builder.finish());
    assert_eq!(calls(&log), []);
    assert_eq!(
        warning_kinds(&log),
        [fdr_indexer::WarningKind::DamagedBlock]
    );
}
