//! Which pauses are put down to chance, and which are not.

use fdr_analysis::{Group, GroupKind, Slow};
use fdr_format::extension::{Stretch, ThreadState};
use fdr_format::{Extension, Header, LogBuilder, Preamble, SideWriter};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;

use crate::explained;
use crate::service::HANDLE;

const MS: u32 = 1_000_000;
/// Each takes a quarter of a request.
const BUSY: [u32; 4] = [2, 3, 4, 5];
/// It takes a ten-thousandth.
const BRIEF: u32 = 6;

/// What happens to one request.
#[derive(Clone, Default)]
struct Slowdown {
    /// Functions, and for how many milliseconds they pause.
    pauses: Vec<(u32, u32)>,
    extra_brief_calls: u32,
    state: Option<ThreadState>,
}

fn paused(pauses: &[(u32, u32)]) -> Slowdown {
    Slowdown {
        pauses: pauses.into(),
        ..Slowdown::default()
    }
}

fn in_state(state: ThreadState, pause: (u32, u32)) -> Slowdown {
    Slowdown {
        state: Some(state),
        ..paused(&[pause])
    }
}

/// The groups of 200 requests, of which the first have `slowdowns`.
fn groups(slowdowns: &[Slowdown]) -> Vec<Group> {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 20));
    let (mut side, mut states) = (SideWriter::new(&Preamble::default()), Vec::new());
    let mut tick = 0;
    log.begin_block(1, 1, 0);
    for number in 0..200 {
        let slowdown = slowdowns.get(number).cloned().unwrap_or_default();
        let mut stretch = Stretch::default();
        (stretch.pid, stretch.tid, stretch.start_tick) = (1, 1, tick);
        log.enter(HANDLE, 0);
        for (id, usual) in BUSY.map(|id| (id, 25_000)).into_iter().chain([(BRIEF, 10)]) {
            let pause = slowdown.pauses.iter().find(|pause| pause.0 == id);
            let ticks = usual + pause.map_or(0, |pause| pause.1 * MS);
            log.enter(id, 0).exit(id, ticks);
            tick += u64::from(ticks);
        }
        for _ in 0..slowdown.extra_brief_calls {
            log.enter(BRIEF, 0).exit(BRIEF, 10);
            tick += 10;
        }
        log.exit(HANDLE, 0);
        if let Some(state) = slowdown.state {
            (stretch.end_tick, stretch.state) = (tick, state);
            side.add(&Extension::Stretch(stretch), &mut states);
        }
    }
    side.finish(&mut states);
    let log = Log::from_bytes("pauses", [log.finish(), states].concat());
    explained(&log.unwrap().into(), Slow::Outliers).groups
}

/// Each group's kind and size, and where its slowest call lost the most.
fn outline(slowdowns: &[Slowdown]) -> Vec<(GroupKind, u64, u32)> {
    let place = |group: &Group| *group.slowest_cause.as_ref().unwrap().path.last().unwrap();
    let groups = groups(slowdowns).into_iter();
    groups.map(|it| (it.kind, it.calls, place(&it))).collect()
}

fn jitter() -> Vec<Slowdown> {
    Vec::from([(2, 20), (3, 4), (4, 12), (2, 8)].map(|pause| paused(&[pause])))
}

const JITTER: (GroupKind, u64, u32) = (GroupKind::ScatteredPauses, 4, 2);

#[test]
fn jitter_is_chance_and_its_slowest_call_has_a_place() {
    assert_eq!(outline(&jitter()), [JITTER]);
}

#[test]
fn long_sleeps_in_three_functions_are_three_causes() {
    assert_eq!(
        outline(&[(2, 40), (3, 300), (4, 60)].map(|pause| paused(&[pause]))),
        [3, 4, 2].map(|id| (GroupKind::SameCause, 1, id))
    );
}

#[test]
fn one_cause_is_told_from_jitter_of_its_size() {
    let looping = Slowdown {
        extra_brief_calls: 30_000,
        ..paused(&[(5, 10)])
    };
    for (cause, place) in [
        (paused(&[(BRIEF, 10)]), BRIEF),
        (paused(&[(3, 7), (4, 7), (5, 8)]), 5),
        (looping, 5),
        (in_state(ThreadState::Locked, (5, 10)), 5),
        (in_state(ThreadState::Running, (5, 10)), 5),
    ] {
        assert_eq!(
            outline(&[jitter(), vec![cause]].concat()),
            [JITTER, (GroupKind::SameCause, 1, place)]
        );
    }
}

#[test]
fn recorded_preemption_is_one_group_at_any_place_and_length() {
    let preempted = [(BRIEF, 90), (2, 4)].map(|pause| in_state(ThreadState::Preempted, pause));
    let sleep = in_state(ThreadState::Sleeping, (2, 5));
    assert_eq!(
        outline(&[&preempted[..], &[sleep]].concat()),
        [
            (GroupKind::ScatteredPauses, 2, BRIEF),
            (GroupKind::SameCause, 1, 2)
        ]
    );
}
