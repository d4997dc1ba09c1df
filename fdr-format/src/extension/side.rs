//! What samples, phases, stretches and waits have in common.
//!
//! They are side records: each names its own thread and time, and they lie in side blocks, apart from the calls.

use super::Extension;

/// The thread that a side record belongs to, and the time that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadInterval {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// See [`BlockStart::incarnation`](super::BlockStart::incarnation).
    pub incarnation: u64,
    /// When it began.
    pub first_tick: u64,
    /// When it ended.
    pub last_tick: u64,
}

/// The kinds of side records whose losses are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum SideKind {
    /// Stacks of every kind.
    Sample = 0,
    /// Cycles and their phases.
    Phase = 1,
    /// Context switches, of which stretches are made.
    Switch = 2,
    /// Waits and wake-ups.
    Wait = 3,
}

impl SideKind {
    pub(super) fn from_code(code: u32) -> Option<Self> {
        [Self::Sample, Self::Phase, Self::Switch, Self::Wait]
            .into_iter()
            .find(|&kind| kind as u32 == code)
    }
}

impl Extension<'_> {
    /// The thread and the time of a side record; `None` for any other extension.
    #[inline]
    pub fn thread_interval(&self) -> Option<ThreadInterval> {
        match *self {
            Self::Sample(sample) => Some(ThreadInterval {
                pid: sample.pid,
                tid: sample.tid,
                incarnation: sample.incarnation,
                first_tick: sample.tick,
                last_tick: sample.tick,
            }),
            Self::Phase(phase) => Some(ThreadInterval {
                pid: phase.pid,
                tid: phase.tid,
                incarnation: phase.incarnation,
                first_tick: phase.start_tick,
                last_tick: phase.end_tick.max(phase.start_tick),
            }),
            Self::Stretch(stretch) => Some(ThreadInterval {
                pid: stretch.pid,
                tid: stretch.tid,
                incarnation: stretch.incarnation,
                first_tick: stretch.start_tick,
                last_tick: stretch.end_tick.max(stretch.start_tick),
            }),
            Self::Wait(wait) => Some(ThreadInterval {
                pid: wait.pid,
                tid: wait.tid,
                incarnation: wait.incarnation,
                first_tick: wait.start_tick,
                last_tick: wait.end_tick.max(wait.start_tick),
            }),
            Self::Wake(wake) => Some(ThreadInterval {
                pid: wake.pid,
                tid: wake.tid,
                incarnation: wake.incarnation,
                first_tick: wake.tick,
                last_tick: wake.tick,
            }),
            _ => None,
        }
    }
}
