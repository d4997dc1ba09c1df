//! The perf events that follow some threads on one CPU, and the queue that they share.
//!
//! An event that children inherit can be mapped only if it is bound to a CPU, so each CPU has a set.

use std::io;

use fdr_ring::os;

use crate::perf::{Descriptor, Task};
use crate::perf_queue::Queue;

/// Whom events follow, with all the threads and processes that those start later.
#[derive(Clone)]
pub enum Target {
    /// A process, from its next `exec` on.
    Exec(u32),
    /// Running threads by pid and tid, the most important first.
    Threads(Vec<(u32, u32)>),
}

/// How many descriptors one observer's events may take.
pub fn max_descriptors() -> usize {
    (os::soft_limit(libc::RLIMIT_NOFILE as _).unwrap_or(1 << 20) / 3) as usize
}

/// How much memory a rule's queues should lock. It counts against a limit that the user's `io_uring`s share.
pub fn max_rule_bytes() -> usize {
    const USUAL_LIMIT: u64 = 8 << 20;
    let limit =
        os::soft_limit(libc::RLIMIT_MEMLOCK as _).filter(|_| !rustix::process::geteuid().is_root());
    limit.map_or(usize::MAX, |limit| (limit.max(USUAL_LIMIT) / 2) as usize)
}

impl Target {
    /// Leaves out the threads for which there are too few descriptors, if each takes `events`.
    pub fn within_limit(&self, events: usize) -> Self {
        let max = (max_descriptors() / events.max(1)).max(1);
        match self {
            Self::Threads(all) => Self::Threads(all.iter().copied().take(max).collect()),
            exec => exec.clone(),
        }
    }

    fn tasks(&self) -> Vec<Task> {
        let task = |tid, awaits_exec| Task { tid, awaits_exec };
        match self {
            Self::Exec(pid) => vec![task(*pid, true)],
            Self::Threads(all) => all.iter().map(|&(_, tid)| task(tid, false)).collect(),
        }
    }
}

pub struct EventSet<Kind> {
    pub queue: Queue,
    /// The first has the queue.
    pub events: Vec<(Kind, Descriptor)>,
}

impl<Kind: Copy> EventSet<Kind> {
    /// Opens each of `kinds` for each thread that still lives. `None` if `queue_bytes` may not be locked.
    pub fn open(
        target: &Target,
        kinds: &[Kind],
        queue_bytes: usize,
        mut open: impl FnMut(Kind, Task) -> io::Result<Descriptor>,
    ) -> io::Result<Option<Self>> {
        let (mut queue, mut events) = (None, Vec::<(Kind, Descriptor)>::new());
        for task in target.tasks() {
            for &kind in kinds {
                let event = match open(kind, task) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                    opened => opened?,
                };
                match events.first() {
                    Some((_, first)) => event.share_queue_of(first)?,
                    None => match event.queue(queue_bytes) {
                        Ok(mapped) => queue = Some(mapped),
                        Err(_) => return Ok(None),
                    },
                }
                events.push((kind, event));
            }
        }
        let queue = queue.ok_or(io::Error::from_raw_os_error(libc::ESRCH))?;
        Ok(Some(Self { queue, events }))
    }

    pub fn owner(&self) -> &Descriptor {
        &self.events[0].1
    }

    /// See [`Descriptor::remap`].
    pub fn remap(&mut self) -> io::Result<()> {
        self.events[0].1.remap(&mut self.queue)
    }

    /// Switches the events of the kinds that `is_it` picks.
    pub fn switch(&self, is_it: impl Fn(Kind) -> bool, is_on: bool) {
        let picked = self.events.iter().filter(|(kind, _)| is_it(*kind));
        picked.for_each(|(_, event)| event.switch(is_on));
    }
}
