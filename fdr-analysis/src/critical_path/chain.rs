//! What a critical path is made of: threads, places in the code, hops and root causes.

use std::sync::Arc;

use fdr_indexer::{Log, WaitKind};

use super::plumbing;
use crate::frames::Line;

/// A thread that a path runs along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Track {
    /// Which of the logs it is in.
    pub log: usize,
    /// Its process.
    pub pid: u32,
    /// The system's id of it.
    pub tid: u32,
    /// 0 if the log does not say.
    pub incarnation: u64,
}

impl Track {
    /// The thread with this pid, tid and incarnation in the log at `log`.
    pub fn new(log: usize, (pid, tid, incarnation): (u32, u32, u64)) -> Self {
        Self {
            log,
            pid,
            tid,
            incarnation,
        }
    }

    /// Its name, if `logs` have one.
    pub fn name<'l>(&self, logs: &'l [Log]) -> Option<&'l str> {
        (logs.get(self.log)?).thread_name(self.pid, self.tid, self.incarnation)
    }
}

/// A function of the program's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Function {
    /// Without namespaces and parameters, such as `Table::rehash`.
    pub short: Arc<str>,
    /// Demangled.
    pub full: Arc<str>,
}

/// Where a thread stood, without the frames of the standard libraries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Site {
    /// Outermost first. Empty if nothing is known.
    pub path: Vec<Function>,
    /// In the last function. Known only from DWARF.
    pub line: Option<Line>,
}

/// A function of the C library that a thread waited in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Blocking {
    /// Such as `fdatasync`.
    pub call: Arc<str>,
    /// The file's path or the socket's peer; empty if there is none.
    pub target: Arc<str>,
    /// What it waited for. A futex counts as a lock if its stack says so.
    pub kind: WaitKind,
}

/// How one thread held up another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Link {
    /// It held the lock.
    Held,
    /// It ended the wait: by a signal, with data, or by its own end.
    Woke,
    /// It ended the wait, but had earlier work to finish first.
    Queued,
    /// It had the CPU.
    Preempted,
}

/// A thread that another one held up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hop {
    /// The thread that was held up.
    pub track: Track,
    /// Where it stood.
    pub site: Site,
    /// What it waited in. `None` if it was preempted.
    pub wait: Option<Blocking>,
    /// What the next hop's thread, or else the root cause's, did to it.
    pub link: Link,
    /// How long a mean call was held up here, for any cause.
    pub ticks: u64,
}

/// What the thread at the end of a path was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// It ran, or at least was in no recorded wait.
    Running,
    /// It ran, and the kernel handled its page faults.
    PageFaults,
    /// It could have run, and no recorded thread is known to have had its CPU.
    Preempted,
    /// Its cgroup had used up its CPU quota.
    Throttled,
    /// Its wait was over, and it did not run yet.
    Scheduling,
    /// It was in a wait that no recorded thread ended.
    Blocked,
    /// It was in a wait that its time limit ended.
    TimedOut,
    /// It had not begun yet.
    NotStarted,
    /// It waited for a thread that waited for it.
    Cycle,
    /// The records of that time are lost.
    Lost,
}

/// How a root cause's place is known. The later, the less certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Basis {
    /// From traced calls, or from the stack of a wait.
    Recorded,
    /// From CPU samples, in code that has no traced calls.
    Sampled,
    /// From where the thread stood when it released or signalled.
    Wake,
}

/// Time that slow calls lost to one activity in one function. All figures are means over the calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RootCause {
    /// The commonest way there, from the slow call on. Empty if the time is its own thread's.
    pub hops: Vec<Hop>,
    /// The thread that had most of the time.
    pub track: Track,
    /// How many threads had some.
    pub tracks: usize,
    /// What they were doing.
    pub activity: Activity,
    /// The wait that they were in, if any.
    pub wait: Option<Blocking>,
    /// Where.
    pub site: Site,
    /// How many of the site's outer functions were also open when the thread released or signalled.
    pub outer_functions: usize,
    /// How the site is known.
    pub basis: Basis,
    /// A slow call's time here.
    pub ticks: u64,
    /// How much more that is than a typical call's.
    pub extra_ticks: u64,
    /// The waits that the time consists of, or if it has none, the holds of a lock.
    pub count: f64,
    /// The holds of a lock that it lies in, if the last hop is to a holder.
    pub holds: f64,
    /// The CPU samples that lie here, in all the calls together.
    pub samples: u64,
    /// Many short holds of a lock, by several threads, add up to the time.
    pub is_convoy: bool,
}

/// A time in which a thread was on a call's critical path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The thread.
    pub track: Track,
    /// When it began, on the logs' common clock.
    pub start_tick: u64,
    /// When it ended.
    pub end_tick: u64,
    /// What the thread was doing.
    pub activity: Activity,
}

/// What held up some slow calls.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CriticalPath {
    /// The weightiest first: by extra time, of which a wait for a CPU counts less.
    pub causes: Vec<RootCause>,
    /// The slowest call from its start to its end, in order and without overlaps.
    pub segments: Vec<Segment>,
    /// Whether most of the extra time went to something other than the calls' own code.
    pub is_held_up: bool,
}

impl Function {
    /// The function with this demangled name.
    pub fn named(full: &str) -> Self {
        let qualified = fdr_demangle::shorten(full, false, false);
        let short = plumbing::without_namespaces(plumbing::without_closure(&qualified));
        Self {
            short: short.into(),
            full: full.into(),
        }
    }
}

impl RootCause {
    /// Whether its thread's only part was to have the CPU that the last hop's thread wanted.
    pub fn has_taken_cpu(&self) -> bool {
        self.hops
            .last()
            .is_some_and(|hop| hop.link == Link::Preempted)
    }

    /// Whether enough samples place it in code without instrumentation. Fewer may fall anywhere by chance.
    pub fn is_sampled(&self) -> bool {
        self.basis == Basis::Sampled && self.samples >= 3
    }

    /// Whether the log shows no more than that the call's own thread was in its own code.
    pub fn is_own_code(&self) -> bool {
        self.hops.is_empty() && self.wait.is_none() && !self.activity.is_imposed()
    }

    /// Whether both are the same work of the program, whoever waited for it and wherever.
    pub fn resembles(&self, other: &Self) -> bool {
        let call = |it: &Self| it.wait.as_ref().map(|wait| wait.call.clone());
        // Files are numbered, and so are the ports of peers.
        let target = |it: &Self| {
            let target = it.wait.as_ref().map_or("", |wait| &wait.target);
            target.replace(|c: char| c.is_ascii_digit(), "")
        };
        let (own, others) = (&self.site.path, &other.site.path);
        // One path may lack functions that were neither traced nor sampled, or end earlier.
        let is_within = |short: &[Function], long: &[Function]| {
            let mut long = long.iter();
            !short.is_empty()
                && short
                    .iter()
                    .all(|it| long.any(|other| other.short == it.short))
        };
        // A convoy's function may be reached in many ways.
        let is_same_place = own == others
            || is_within(own, others)
            || is_within(others, own)
            || self.is_convoy && other.is_convoy && own.last() == others.last();
        let is_anywhere = match self.activity {
            Activity::Throttled | Activity::Preempted | Activity::Scheduling => {
                return self.activity == other.activity;
            }
            _ => self.hops.is_empty() && other.hops.is_empty() && !target(self).is_empty(),
        };
        (self.activity, call(self), target(self)) == (other.activity, call(other), target(other))
            && (is_same_place || is_anywhere)
    }
}

impl Activity {
    /// Whether it is the kernel's doing, and its reason is known.
    pub(super) fn is_imposed(self) -> bool {
        matches!(self, Self::PageFaults | Self::Throttled)
    }
}

impl CriticalPath {
    /// The largest cause outside the calls' own code if they were held up, and else the largest inside it.
    pub fn root_cause(&self) -> Option<&RootCause> {
        (self.causes.iter()).find(|cause| cause.is_own_code() != self.is_held_up)
    }
}
