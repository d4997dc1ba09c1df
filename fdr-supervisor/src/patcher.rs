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
use fdr_ring::toggles::{Field, Toggles};
use fdr_ring::{Access, Flags, FunctionFlags, Ring, os};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Host;
use crate::procfs::{self, RingIdentity};

/// A program waits no longer for a supervisor that has been stopped in mid-patch.
const LEASE: Duration = Duration::from_secs(1);
/// How many versions back it is known which functions have changed.
const MAX_VERSIONS: usize = 64;
/// The version of sleds that are all on, and stay so.
const ALWAYS_ON: u64 = u64::MAX;

pub struct Patcher {
    ring: Ring<'static>,
    toggles: Toggles<'static>,
    flags: Flags<'static>,
    clock: Clock,
    identity: RingIdentity,
    max_held: usize,
    /// By the serial numbers of their slots.
    processes: HashMap<u64, TrackedProcess>,
    /// The latest versions, each with the ids that it changed, in order; or with `None` if it concerned all.
    changes: VecDeque<(u64, Option<Vec<u32>>)>,
}

struct TrackedProcess {
    pid: u32,
    list: u64,
    /// Its `/proc/PID/mem`, while there are descriptors to spare. An open one stays usable after the process has
    /// changed its user.
    held: Option<Process>,
    /// Why it cannot be patched, so that only the flags switch its functions.
    refusal: Option<io::Error>,
    /// The version of the flags that all its modules had when it was last patched.
    version: Option<u64>,
}

/// How many processes' memories may stay open.
fn spare_descriptors(host: Host) -> usize {
    // A program may close any descriptor, and use its number again.
    if host.is_program {
        return 0;
    }
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );
    (getrlimit(Resource::Nofile).current).map_or(usize::MAX, |max| max as usize / 2)
}

fn is_absent(cause: &io::Error) -> bool {
    [ErrorKind::NotFound, ErrorKind::UnexpectedEof].contains(&cause.kind())
        || cause.raw_os_error() == Some(libc::ESRCH)
}

impl Patcher {
    pub fn new(
        ring: Ring<'static>,
        clock: Clock,
        identity: RingIdentity,
        host: Host,
    ) -> Option<Self> {
        Some(Self {
            ring,
            toggles: ring.toggles()?,
            flags: ring.flags()?,
            clock,
            identity,
            max_held: spare_descriptors(host),
            processes: HashMap::new(),
            changes: VecDeque::new(),
        })
    }

    /// Says that the flags of some functions have changed, or of all.
    pub fn announce(&mut self, ids: Option<Vec<u32>>) {
        let before = self.toggles.word(Field::Version).fetch_add(1, SeqCst);
        if self.changes.len() == MAX_VERSIONS {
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
        let mut before = std::mem::take(&mut self.processes);
        let mut held = before.values().filter(|it| it.held.is_some()).count();
        for slot in self.ring.processes() {
            let new = || {
                let pid = procfs::translate(slot.process.pid, slot.process.namespace)?;
                Some(TrackedProcess {
                    pid,
                    list: slot.process.list,
                    held: None,
                    refusal: None,
                    version: None,
                })
            };
            let known = before.remove(&slot.serial);
            let Some(mut process) = known.or_else(new).filter(|it| !it.is_gone()) else {
                slot.free();
                continue;
            };
            let (access, was_held) = (slot.access(), process.held.is_some());
            if process.refusal.is_none() {
                match self.update_process(&mut process, access, held < self.max_held) {
                    Err(cause) if cause.kind() == ErrorKind::TimedOut => {}
                    Err(cause) if is_absent(&cause) || process.is_gone() => {
                        slot.free();
                        continue;
                    }
                    result => process.refusal = result.err(),
                }
            }
            held += usize::from(process.held.is_some() && !was_held);
            match process.refusal {
                Some(_) => slot.set_access(Access::Refused),
                // A process that was granted already may have asked for a new check since, which must not be lost.
                None if access != Access::Granted => slot.set_access(Access::Granted),
                None => {}
            }
            self.processes.insert(slot.serial, process);
        }
    }

    /// Brings a process up to date. If we may lose access to it, or to a later child, all its sleds go on
    /// permanently.
    fn update_process(
        &self,
        process: &mut TrackedProcess,
        access: Access,
        may_hold: bool,
    ) -> io::Result<()> {
        let version = self.toggles.get(Field::Version);
        if process.version == Some(version) && access == Access::Granted {
            return Ok(());
        }
        let (pid, list) = (process.pid, process.list);
        let (memory, keeps, refusal) = match process.held.take() {
            Some(memory) if access == Access::Unknown => {
                (memory, true, self.open_memory(pid, list).err())
            }
            Some(memory) => (memory, true, None),
            None => {
                let is_leaving = access == Access::Changing && !may_hold;
                (
                    self.open_memory(pid, list)?,
                    may_hold,
                    is_leaving.then(|| ErrorKind::PermissionDenied.into()),
                )
            }
        };
        if let Some(refusal) = refusal {
            return self.patch(&memory, ALWAYS_ON).and(Err(refusal));
        }
        let patched = self.patch(&memory, version);
        process.held = keeps.then_some(memory);
        patched.map(|()| process.version = Some(version))
    }

    /// Any process of the ring may have made the slot up. So the process must be one of the ring's too, and the list
    /// must be among its own static data, and not in memory that others can fill.
    fn open_memory(&self, pid: u32, list: u64) -> io::Result<Process> {
        let (process, maps) = (
            Process::open(procfs::live_thread(pid), list)?,
            procfs::maps(pid)?,
        );
        let is_static = (maps.iter())
            .any(|it| it.addresses.contains(&list) && it.rights == "rw-p" && it.inode != 0);
        if !is_static || !self.identity.is_among(&maps) {
            return Err(ErrorKind::NotFound.into());
        }
        process.check_access().map(|()| process)
    }

    fn patch(&self, process: &Process, version: u64) -> io::Result<()> {
        let (word, renewed) = (
            self.toggles.word(Field::PatchLease),
            std::cell::Cell::new(Instant::now()),
        );
        let renew = || {
            renewed.set(Instant::now());
            word.store(self.ring.lease_end(self.clock, LEASE), SeqCst);
        };
        // After a stop that outlasted the lease, what we have read of the process no longer holds.
        let may_write = || (renewed.get().elapsed() < LEASE / 2).then(renew).is_some();
        renew();
        let patched = process.modules().and_then(|modules| {
            (modules.iter().filter(|it| it.version != version)).try_for_each(|module| {
                let changed = self.changed_between(module.version, version);
                let wanted = |id| {
                    if version == ALWAYS_ON {
                        return Some(
                            !self
                                .flags
                                .get(id)
                                .is_some_and(|it| it.has(FunctionFlags::EXCLUDED)),
                        );
                    }

                    let has_changed = changed.as_ref().is_none_or(|ids| ids.contains(&id));
                    has_changed.then(|| !self.flags.is_off(id))
                };
                process.patch(module, version, wanted, &may_write)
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
        let version = Some(self.toggles.get(Field::Version));
        (self.processes.values()).all(|it| it.refusal.is_some() || it.version == version)
    }

    /// A warning about the processes that cannot be patched, if there are any.
    pub fn refusal(&self) -> Option<String> {
        let refused =
            (self.processes.values()).filter_map(|it| Some((it.pid, it.refusal.as_ref()?)));
        let (pid, cause) = refused.min_by_key(|&(pid, _)| pid)?;
        Some(format!(
            "the kernel does not let fdr change the code of process {pid}: {cause}; there, a function that is off \
             still costs about 3 ns a call"
        ))
    }
}

impl TrackedProcess {
    fn is_gone(&self) -> bool {
        match &self.held {
            Some(memory) => memory.is_gone(),
            None => os::is_gone(self.pid, self.pid),
        }
    }
}
