//! A root cause in plain words.

use fdr_analysis::critical_path::{
    Activity, Basis, Blocking, CriticalPath, Function, Hop, Link, RootCause, Site, Track,
};
use fdr_indexer::{LogSet, WaitKind};

use crate::text::{count, counted, duration};

/// A longer path loses its middle.
const MAX_FUNCTIONS: usize = 8;
/// A longer one loses the outer functions that only lead up to the work.
const ENOUGH_FUNCTIONS: usize = 3;

/// Its name, with its tid unless no other thread has that name.
pub fn thread(logs: &LogSet, track: &Track) -> String {
    let Some(name) = track.name(logs.logs()) else {
        return track.tid.to_string();
    };
    let mut threads = logs.logs()[track.log].threads().iter();
    if threads.any(|it| it.name() == Some(name) && it.tid() != track.tid) {
        format!("{name} ({})", track.tid)
    } else {
        name.into()
    }
}

/// `cache.c:41`.
pub fn place(site: &Site) -> Option<String> {
    let line = site.line.as_ref()?;
    Some(format!("{}:{}", line.file.rsplit('/').next()?, line.number))
}

/// `fdatasync on /data/000012.log`.
pub fn blocking(wait: &Blocking) -> String {
    match &*wait.target {
        "" => wait.call.to_string(),
        target => format!("{} on {target}", wait.call),
    }
}

/// `a > b > c`.
pub fn functions(path: &[Function]) -> String {
    let mut names = Vec::from_iter(path.iter().map(|it| &*it.short));
    if names.len() > MAX_FUNCTIONS {
        names.splice(MAX_FUNCTIONS - 3..names.len() - 2, ["..."]);
    }
    names.join(" > ")
}

/// Words for what held up the calls of one function.
pub struct Teller<'a> {
    logs: &'a LogSet,
    function: Function,
}

impl<'a> Teller<'a> {
    pub fn new(logs: &'a LogSet, function: u32) -> Self {
        let function = Function::named(&logs.symbols().name(function));
        Self { logs, function }
    }

    fn time(&self, ticks: u64) -> String {
        duration(self.logs.clock().nanoseconds(ticks))
    }

    /// The part of the cause's path that tells something.
    pub fn shown<'c>(&self, cause: &'c RootCause) -> &'c [Function] {
        let path = &cause.site.path[..];
        if cause.hops.is_empty() {
            let own = path.iter().position(|it| it.short == self.function.short);
            return &path[own.map_or(0, |at| at + 1)..];
        }
        let length = path.len() + usize::from(cause.wait.is_some());
        let entry = usize::from(length > 2);
        // On another thread, `main` stands for a closure that is written in it.
        if let [first, _, ..] = path
            && &*first.short == "main"
            && cause.track.tid != cause.track.pid
            && length <= ENOUGH_FUNCTIONS
        {
            return &path[1..];
        }
        // The function that released or signalled stays.
        let surplus = (path.len().saturating_sub(ENOUGH_FUNCTIONS))
            .min(cause.outer_functions.saturating_sub(1));
        &path[entry.max(surplus).min(cause.outer_functions)..]
    }

    /// ` in compact > fdatasync on /data/log`, or nothing.
    fn work(&self, path: &[Function], cause: &RootCause) -> String {
        let path = Some(functions(path)).filter(|it| !it.is_empty());
        let parts = Vec::from_iter(path.into_iter().chain(cause.wait.as_ref().map(blocking)));
        match parts.join(" > ") {
            text if text.is_empty() => text,
            text => format!(" in {text}"),
        }
    }

    /// ` (cache.c:41)`, or else the function, if it is another than the explained one.
    fn whereabouts(&self, site: &Site) -> String {
        let function = site
            .path
            .last()
            .filter(|it| it.short != self.function.short);
        let text = place(site).or(function.map(|it| format!("from {}", it.short)));
        text.map(|text| format!(" ({text})")).unwrap_or_default()
    }

    /// What follows the name of the cause's thread. The first cause's time is a part of a wait that was just named.
    fn deed(&self, cause: &RootCause, is_first: bool) -> String {
        let is_own = cause.hops.is_empty();
        let time = self.time(cause.ticks) + if is_own || !is_first { "" } else { " of it" };
        let mut work = self.work(self.shown(cause), cause);
        if is_own {
            work.extend(place(&cause.site).map(|place| format!(" ({place})")));
        }
        let calls = match cause.count.round() as u64 {
            ..2 => String::new(),
            calls => format!(", in {} calls", count(calls)),
        };
        let kind = cause.wait.as_ref().map(|wait| wait.kind);
        let text = match (cause.activity, cause.basis) {
            (Activity::Running, _) if work.is_empty() => {
                format!("spent {time} in code that left no record")
            }
            (Activity::Running, Basis::Sampled) if cause.samples > 0 => {
                format!(
                    "spent {time}{work}, by {}",
                    counted(cause.samples, "CPU sample")
                )
            }
            (Activity::Running, Basis::Wake) => {
                format!("spent {time} in code that is not traced, probably{work}")
            }
            (Activity::Running, _) => format!("spent {time}{work}"),
            (Activity::PageFaults, _) => format!("spent about {time} on page faults{work}"),
            (Activity::Preempted, _) => {
                format!("waited {time} for a CPU{work}")
            }
            (Activity::Throttled, _) => {
                format!("spent {time} throttled{work}, since its cgroup had used up its CPU quota")
            }
            (Activity::Scheduling, _) => {
                format!("took {time} to run again after it was woken{work}{calls}")
            }
            (Activity::Blocked, _) if kind.is_none() => format!("spent {time} blocked{work}"),
            (Activity::Blocked, _) if kind.is_some_and(needs_waker) => {
                format!("waited {time}{work}{calls}, and the log does not say for which thread")
            }
            (Activity::Blocked, _) => format!(
                "{} {time}{work}{calls}",
                if is_own { "waited" } else { "spent" }
            ),
            (Activity::TimedOut, _) => format!("waited {time}{work}{calls}, until that timed out"),
            (Activity::NotStarted, _) => format!("had not started for {time}"),
            (Activity::Cycle, _) => {
                format!("waited {time}{work}, for a thread that was itself waiting for it")
            }
            _ => format!("spent {time}{work}, but the waits of that time are lost"),
        };
        match cause.ticks.saturating_sub(cause.extra_ticks) {
            usual if usual > cause.ticks / 10 => {
                format!("{text}, against {} in a typical call", self.time(usual))
            }
            _ => text,
        }
    }

    fn held_up(&self, hop: &Hop) -> String {
        let time = self.time(hop.ticks);
        match &hop.wait {
            Some(wait) => format!(
                "waited {time} in {}{}",
                blocking(wait),
                self.whereabouts(&hop.site)
            ),
            None => format!("was preempted for {time}"),
        }
    }

    /// The thread as a sentence names it.
    fn subject(&self, track: &Track, cause: &RootCause) -> String {
        let mut name = thread(self.logs, track);
        if cause
            .hops
            .first()
            .is_some_and(|first| first.track.pid != track.pid)
        {
            name += &format!(" of process {}", track.pid);
        }
        name
    }

    /// One to three sentences. `None` if the time went to the calls' own code.
    pub fn summary(&self, path: &CriticalPath) -> Option<String> {
        let cause = path.root_cause().filter(|_| path.is_held_up)?;
        let (function, deed) = (&self.function.short, self.deed(cause, true));
        let also = path.causes.iter().find(|it| is_further_work(it, cause));
        let end = self.further_work(also, cause) + &self.cpu_wait(path, cause) + ".";
        let mut others = path.causes.iter().filter(|it| {
            *it != cause && Some(*it) != also && !it.is_own_code() && !is_cpu_wait(it)
        });
        let besides = others.find(|it| it.extra_ticks > cause.extra_ticks / 3);
        let besides = besides.map(|it| self.besides(it)).unwrap_or_default();
        let Some(first) = cause.hops.first() else {
            return Some(format!("{function} {deed}{end}{besides}"));
        };
        let start = format!("{function} {}.", self.held_up(first));
        // A thread that was idle, and only passed a wake-up on, is not named.
        let is_named =
            |hop: &&Hop| first.link == Link::Held || hop.link == Link::Held || hop.wait.is_none();
        Some(match cause.hops.get(1).filter(is_named) {
            Some(second) => format!(
                "{start} Thread {} {} {}. {} {deed}{end}",
                self.subject(&second.track, cause),
                role(first),
                self.held_up(second),
                self.culprit(cause, 1),
            ),
            None => format!("{start} {} {deed}{end}{besides}", self.culprit(cause, 0)),
        })
    }

    /// The start of a sentence on the cause's thread, after one on the hop with this index. A verb follows.
    fn culprit(&self, cause: &RootCause, hop: usize) -> String {
        let name = self.subject(&cause.track, cause);
        let others = counted(cause.tracks as u64 - 1, "other");
        let is_last = hop + 1 == cause.hops.len();
        match cause.tracks {
            _ if cause.is_convoy => format!(
                "{} a convoy: thread {name} and {others} held the lock {} times in turn, and",
                if is_last {
                    "That was"
                } else {
                    "At the end of that chain of waits was"
                },
                count(cause.holds.round() as u64),
            ),
            _ if !is_last => format!("At the end of that chain of waits, thread {name}"),
            1 => format!("Thread {name} {}", role(&cause.hops[hop])),
            _ => format!("Thread {name} and {others} {}", role(&cause.hops[hop])),
        }
    }

    /// `, and 20 ms in Sync > fdatasync`.
    fn further_work(&self, also: Option<&RootCause>, cause: &RootCause) -> String {
        let clause = |also: &RootCause| {
            let (own, first) = (self.shown(also), self.shown(cause));
            let common = own.iter().zip(first).take_while(|(a, b)| a == b).count();
            let rest = &own[common.min(own.len().saturating_sub(1))..];
            format!(", and {}{}", self.time(also.ticks), self.work(rest, also))
        };
        also.map(clause).unwrap_or_default()
    }

    /// A clause on the time in which the cause's thread was preempted. Who had the CPU is beside the point.
    fn cpu_wait(&self, path: &CriticalPath, cause: &RootCause) -> String {
        let waiter = |it: &RootCause| {
            it.hops
                .last()
                .filter(|_| it.has_taken_cpu())
                .map_or(it.track, |hop| hop.track)
        };
        let waits = (path.causes.iter()).filter(|it| is_cpu_wait(it) && waiter(it) == cause.track);
        let ticks = waits.map(|it| it.ticks).fold(0, u64::saturating_add);
        let unrecorded = (path.causes.iter()).filter(|it| it.activity == Activity::Preempted);
        let unrecorded = unrecorded.map(|it| it.ticks).fold(0, u64::saturating_add);
        if cause.has_taken_cpu() && unrecorded > cause.ticks / 4 {
            return format!(
                ", while another {} went to unrecorded programs",
                self.time(unrecorded)
            );
        }
        if is_cpu_wait(cause) || ticks <= cause.ticks / 4 {
            return String::new();
        }
        format!(", besides waiting {} for a CPU", self.time(ticks))
    }

    /// A sentence, after a space, on a further cause.
    fn besides(&self, cause: &RootCause) -> String {
        let deed = self.deed(cause, false);
        match &cause.hops[..] {
            [] => format!(" {} also {deed}.", self.function.short),
            _ => format!(
                " The call also waited while thread {} {deed}.",
                self.subject(&cause.track, cause)
            ),
        }
    }

    /// A clause on the calls' own waits for a CPU, if those are a good part of their extra time.
    pub fn lost_cpu(&self, path: &CriticalPath) -> String {
        let is_own =
            |it: &&RootCause| is_cpu_wait(it) && it.hops.len() == usize::from(it.has_taken_cpu());
        let sum = |sum: u64, it: &RootCause| sum.saturating_add(it.extra_ticks);
        match path.causes.iter().filter(is_own).fold(0, sum) {
            lost if lost > path.causes.iter().fold(0, sum) / 3 => {
                format!("it was also preempted for {}", self.time(lost))
            }
            _ => String::new(),
        }
    }

    /// `in store > squeeze, by 18 CPU samples`, if the calls ran mostly in code without instrumentation.
    pub fn sampled(&self, path: &CriticalPath) -> Option<String> {
        // On a busy machine, the work is what follows the wait for a CPU.
        let root = path.root_cause().filter(|it| it.is_own_code())?;
        let work = || path.causes.iter().find(|it| !is_cpu_wait(it));
        let cause = if is_cpu_wait(root) { work()? } else { root };
        let cause = Some(cause).filter(|it| it.is_own_code() && it.is_sampled())?;
        let samples = counted(cause.samples, "CPU sample");
        let path = Some(functions(self.shown(cause))).filter(|it| !it.is_empty())?;
        Some(format!("in {path}, by {samples}"))
    }
}

fn is_cpu_wait(cause: &RootCause) -> bool {
    cause.activity == Activity::Preempted || cause.has_taken_cpu()
}

/// Whether `other` is work of the same thread that deserves a clause. Less time will do for a libc call.
fn is_further_work(other: &RootCause, cause: &RootCause) -> bool {
    let least = cause.extra_ticks / if other.wait.is_some() { 20 } else { 4 };
    // More of the same in a function on the cause's path adds nothing.
    let is_on_the_way = other.wait.is_none()
        && other.activity == cause.activity
        && (other.site.path.last()).is_some_and(|it| cause.site.path.contains(it));
    (other.track, other.hops.len()) == (cause.track, cause.hops.len())
        && other != cause
        && !other.has_taken_cpu()
        && (!is_cpu_wait(cause) || cause.activity == Activity::Preempted && other.wait.is_some())
        && !other.hops.is_empty()
        && matches!(other.activity, Activity::Running | Activity::Blocked)
        && other.extra_ticks > least
        && !is_on_the_way
        && !other.site.path.is_empty()
}

/// Whether only another thread can end such a wait.
fn needs_waker(kind: WaitKind) -> bool {
    use WaitKind::{Barrier, Condition, FileLock, Futex, Join, Lock, Semaphore};
    matches!(
        kind,
        Lock | FileLock | Condition | Semaphore | Barrier | Futex | Join
    )
}

/// What the next thread did to this hop. A verb follows.
fn role(hop: &Hop) -> &'static str {
    match (hop.link, hop.wait.as_ref().map(|wait| wait.kind)) {
        (Link::Held, Some(WaitKind::Condition)) => "held its mutex after the signal, and",
        (Link::Held, _) => "held that lock, and",
        (Link::Preempted, _) => "had its CPU, and",
        (Link::Queued, _) => "ended that wait, but the call was queued behind its earlier work: it",
        (_, Some(WaitKind::Join | WaitKind::Child)) => "had to finish first, and",
        (_, Some(WaitKind::Barrier)) => "came last to that barrier, and",
        _ => "ended that wait, and",
    }
}
