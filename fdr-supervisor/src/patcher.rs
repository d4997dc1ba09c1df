//! Keeps the sleds of the ring's processes in step with its flags, from outside.
//!
//! A process must not unload a module, or patch it, while we do. So we take a lease before we read its list of
//! modules, and it closes the module's entry and then waits for the lease to end.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use fdr_patch::Process;
use fdr_ring::clock::Clock;
use fdr_ring::switches::{Field, Switches};
use fdr_ring::{Access, Flags, ProcessSlot, Ring, os};

use crate::procfs::{self, RingIdentity};

/// A program waits no longer for a supervisor that has been stopped in mid-patch.
const LEASE: Duration = Duration::from_secs(1);
/// How many versions back it is known which functions have changed.
const REMEMBERED: usize = 64;

pub struct Patcher {
    ring: Ring<'static>,
    switches: Switches<'static>,
    flags: Flags<'static>,
    clock: Clock,
    identity: RingIdentity,
    /// By the serial number of its slot: each process's pid here, and its memory or why that is closed to us.
    processes: HashMap<u64, Followed>,
    /// The latest versions, each with the ids that it changed, in order; or with `None` if it concerned all.
    changes: VecDeque<(u64, Option<Vec<u32>>)>,
}

struct Followed {
    pid: u32,
    memory: io::Result<Process>,
    /// No module of it was older at the last look.
    version: Option<u64>,
}

impl Patcher {
    pub fn new(ring: Ring<'static>, clock: Clock, identity: RingIdentity) -> Option<Self> {
        Some(Self {
            ring,
            switches: ring.switches()?,
            flags: ring.flags()?,
            clock,
            identity,
            processes: HashMap::new(),
            changes: VecDeque::new(),
        })
    }

    /// Says that the flags of some functions have changed, or of all.
    pub fn announce(&mut self, ids: Option<Vec<u32>>) {
        let before = self.switches.word(Field::Version).fetch_add(1, SeqCst);
        if self.changes.len() == REMEMBERED {
            self.changes.pop_front();
        }
        self.changes.push_back((before.wrapping_add(1), ids));
    }

    /// The functions that have changed after `old`, if that is known.
    fn changed_between(&self, old: u64, new: u64) -> Option<BTreeSet<u32>> {
        let later = || self.changes.iter().filter(|(version, _)| *version > old);
        (later().count() as u64 == new.checked_sub(old)?).then_some(())?;
        let lists: Option<Vec<_>> = later().map(|(_, ids)| ids.as_ref()).collect();
        Some(lists?.into_iter().flatten().copied().collect())
    }

    /// Takes in new processes, forgets those that have ended, and patches all that are behind.
    pub fn follow(&mut self) {
        let (version, mut before) = (
            self.switches.get(Field::Version),
            std::mem::take(&mut self.processes),
        );
        for slot in self.ring.processes() {
            let known = before.remove(&slot.serial);
            let Some(mut process) = known
                .or_else(|| self.open(&slot))
                .filter(|it| !it.is_gone())
            else {
                slot.free();
                continue;
            };
            if let Ok(memory) = &process.memory
                && process.version != Some(version)
            {
                match self.patch(memory, version) {
                    Ok(()) => process.version = Some(version),
                    Err(cause) if cause.kind() == ErrorKind::TimedOut => {}
                    Err(cause) => process.memory = Err(cause),
                }
            }
            slot.set_access(match process.memory {
                Ok(_) => Access::Granted,
                Err(_) => Access::Refused,
            });
            self.processes.insert(slot.serial, process);
        }
    }

    fn open(&self, slot: &ProcessSlot) -> Option<Followed> {
        let pid = procfs::translate(slot.process.pid, slot.process.namespace)?;
        let memory = self.open_memory(pid, slot.process.list);
        let is_absent = |cause: &io::Error| {
            cause.kind() == ErrorKind::NotFound || cause.raw_os_error() == Some(libc::ESRCH)
        };
        (!memory.as_ref().is_err_and(is_absent)).then_some(Followed {
            pid,
            memory,
            version: None,
        })
    }

    /// Any process of the ring may have made the slot up. So the process must be one of the ring's too, and the list
    /// must be among its own static data, and not in memory that others can fill.
    fn open_memory(&self, pid: u32, list: u64) -> io::Result<Process> {
        let (process, maps) = (Process::open(pid, list)?, procfs::maps(pid)?);
        let is_static = (maps.iter())
            .any(|it| it.addresses.contains(&list) && it.rights == "rw-p" && it.inode != 0);
        if !is_static || !self.identity.is_among(&maps) {
            return Err(ErrorKind::NotFound.into());
        }
        process.check_access().map(|()| process)
    }

    fn patch(&self, process: &Process, version: u64) -> io::Result<()> {
        let (word, renewed) = (
            self.switches.word(Field::PatchLease),
            std::cell::Cell::new(Instant::now()),
        );
        let renew = || {
            renewed.set(Instant::now());
            word.store(self.clock.end_of(LEASE, &self.ring), SeqCst);
        };
        // After a stop that outlasted the lease, what we have read of the process no longer holds.
        let may_write = || (renewed.get().elapsed() < LEASE / 2).then(renew).is_some();
        renew();
        let patched = process.modules().and_then(|modules| {
            (modules.iter().filter(|it| it.version != version)).try_for_each(|module| {
                let changed = self.changed_between(module.version, version);
                let wish = |id| {
                    let has_changed = changed.as_ref().is_none_or(|ids| ids.contains(&id));
                    has_changed.then(|| !self.flags.is_off(id))
                };
                process.patch(module, version, wish, &may_write)
            })
        });
        word.store(0, SeqCst);
        patched
    }

    /// Lists the children that `_Fork` or a raw system call has made, which ran no handler to list themselves.
    pub fn find_children(&mut self) {
        self.follow();
        let listed = self
            .ring
            .processes()
            .filter_map(|slot| Some((self.processes.get(&slot.serial)?.pid, slot.process.list)));
        let mut parents: Vec<_> = listed.collect();
        let known: BTreeSet<u32> = parents.iter().map(|&(pid, _)| pid).collect();
        while let Some((parent, list)) = parents.pop() {
            for pid in procfs::children(parent).filter(|pid| !known.contains(pid)) {
                if self.open_memory(pid, list).is_ok() {
                    let namespace = os::pid_namespace();
                    self.ring.add_process(fdr_ring::Process {
                        pid,
                        namespace,
                        list,
                    });
                    parents.push((pid, list));
                }
            }
        }
    }

    /// Whether every process that can be patched has been.
    pub fn is_settled(&self) -> bool {
        let version = Some(self.switches.get(Field::Version));
        (self.processes.values()).all(|it| it.memory.is_err() || it.version == version)
    }

    /// A warning about the processes that cannot be patched, if there are any.
    pub fn refusal(&self) -> Option<String> {
        let refused =
            (self.processes.values()).filter_map(|it| Some((it.pid, it.memory.as_ref().err()?)));
        let (pid, cause) = refused.min_by_key(|&(pid, _)| pid)?;
        Some(format!(
            "the kernel does not let fdr change the code of process {pid}: {cause}; there, a function that is off \
             still costs about 3 ns a call, and one that was off when the process forked stays off"
        ))
    }
}

impl Followed {
    fn is_gone(&self) -> bool {
        match &self.memory {
            Ok(memory) => memory.is_gone(),
            Err(_) => os::is_gone(self.pid, self.pid),
        }
    }
}
