//! Offers this process's sleds to the supervisor, which switches them from outside.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fdr_patch::{Cpu, Entry, List};
use fdr_ring::toggles::Field;
use fdr_ring::{Access, Process, ProcessSlot, os};
use fdr_writer::internal::{Recorder, active_recorder, process};
use rustix::process::{DumpableBehavior, dumpable_behavior, geteuid};

use crate::loader::Image;

/// A lease ends sooner. This limit is for one that has been overwritten, or is on a scripted clock.
const MAX_LEASE: Duration = Duration::from_secs(5);

static LIST: List = List::new(Cpu::NATIVE);
/// Entries whose modules are gone.
static SPARE: Mutex<Vec<&'static Entry>> = Mutex::new(Vec::new());

/// Whether the process has changed its user, or the like, since the supervisor last looked at it.
static HAS_NEW_IDENTITY: AtomicBool = AtomicBool::new(false);

/// A module's entry in the list. Only one thread at a time may make or drop one.
pub struct ListEntry(pub &'static Entry);

impl ListEntry {
    pub fn new() -> Self {
        static HAS_FORK_HANDLERS: AtomicBool = AtomicBool::new(false);
        if !HAS_FORK_HANDLERS.swap(true, SeqCst) {
            // SAFETY: the handlers may run at any fork.
            unsafe { libc::pthread_atfork(Some(before_fork), None, Some(in_forked_child)) };
        }
        let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
        Self(spare.unwrap_or_else(|| LIST.add()))
    }
}

impl Drop for ListEntry {
    fn drop(&mut self) {
        close(self.0);
        SPARE
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(self.0);
    }
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    // SAFETY: each link is 0, or the address of an entry that is never freed.
    let follow = |link: u64| unsafe { (link as *const Entry).as_ref() };
    std::iter::successors(follow(LIST.first()), move |entry| follow(entry.next()))
}

/// Returns once no supervisor is patching the entry's module, or will.
pub fn close(entry: &Entry) {
    if entry.close()
        && let Some(recorder) = active_recorder()
        && let Some(toggles) = recorder.ring.toggles()
    {
        fence(SeqCst);
        let mut waited = Duration::ZERO;
        while recorder.clock.is_before(toggles.get(Field::PatchLease)) && waited < MAX_LEASE {
            waited += os::pause();
        }
    }
}

/// The version of the ring's flags.
pub fn version(recorder: &Recorder) -> u64 {
    fence(SeqCst);
    (recorder.ring.toggles()).map_or(0, |toggles| toggles.get(Field::Version))
}

fn own_process() -> Process {
    let own = process::identity();
    Process {
        pid: own.pid,
        namespace: own.namespace,
        list: LIST.address(),
    }
}

fn own_slot(recorder: &Recorder) -> Option<ProcessSlot<'static>> {
    let own = (LIST.first() != 0).then(own_process)?;
    recorder.ring.processes().find(|slot| slot.process == own)
}

/// Says whether the supervisor has looked at the process. It is async-signal-safe.
fn wait_for_supervisor(recorder: &Recorder, slot: &ProcessSlot) -> bool {
    let is_answered = || !slot.access().is_pending();
    is_answered() || recorder.ask_supervisor(is_answered)
}

/// Lets the supervisor open this process's memory while it still may. It keeps access afterwards. It is async-signal-safe.
#[cfg_attr(fdr_archive, allow(dead_code, reason = "the interposers call it"))]
pub fn before_change_of_identity() {
    os::keeping_errno(|| {
        let recorder = active_recorder()?;
        let slot = own_slot(recorder).filter(|slot| slot.access() != Access::Refused)?;
        if !HAS_NEW_IDENTITY.swap(true, SeqCst) || slot.access().is_pending() {
            slot.set_access(Access::Changing);
        }
        Some(wait_for_supervisor(recorder, &slot))
    });
}

/// If the supervisor would be refused a child, it patches all sleds first, so that the child can follow by the flags.
extern "C" fn before_fork() {
    os::keeping_errno(|| {
        let recorder = active_recorder().filter(|_| HAS_NEW_IDENTITY.load(SeqCst))?;
        let slot = own_slot(recorder).filter(|slot| slot.access() != Access::Refused)?;
        slot.set_access(Access::Unknown);
        let has_answered = wait_for_supervisor(recorder, &slot);
        HAS_NEW_IDENTITY.store(!has_answered, SeqCst);
        Some(())
    });
}

/// This process's slot in the ring, which it takes if it has none. It is async-signal-safe.
pub fn announce(recorder: &Recorder) -> Option<ProcessSlot<'static>> {
    let (process, ring) = (own_process(), &recorder.ring);
    let namespace = process.namespace;
    ring.processes()
        .find(|slot| slot.process == process)
        .or_else(|| ring.add_process(process))
        .or_else(|| {
            // Nobody else clears the table.
            let is_gone = |it: Process| it.namespace == namespace && os::is_gone(it.pid, it.pid);
            (!recorder.is_under_fdr_record()).then_some(())?;
            (ring.processes().filter(|slot| is_gone(slot.process))).for_each(|slot| slot.free());
            ring.add_process(process)
        })
}

/// Whether a sled that is left off now can be switched on from outside.
pub fn can_be_patched(recorder: &Recorder) -> bool {
    announce(recorder).is_some_and(|slot| match wait_for_supervisor(recorder, &slot) {
        true => slot.access() == Access::Granted,
        false => is_open_to_own_user(),
    })
}

/// Whether an `fdr ctl` would get in, which is no ancestor of this process.
fn is_open_to_own_user() -> bool {
    let scope = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let is_root = geteuid().is_root();
    let is_dumpable = dumpable_behavior() == Ok(DumpableBehavior::Dumpable);
    let is_permitted = match scope.first() {
        None | Some(b'0') => is_root || is_dumpable,
        Some(scope) => is_root && *scope != b'3',
    };
    let own = || fdr_patch::Process::open(std::process::id(), LIST.address())?.check_access();
    is_permitted && own().is_ok()
}

/// The child has its parent's sleds as they were at the fork, which the supervisor may have passed since.
extern "C" fn in_forked_child() {
    os::keeping_errno(|| {
        let recorder = active_recorder()?;
        let slot = announce(recorder)?;
        // It may be that of an earlier process with this pid.
        slot.set_access(Access::Unknown);
        let now = version(recorder);
        (entries().any(|entry| entry.is_open() && entry.version() < now))
            .then(|| wait_for_supervisor(recorder, &slot))
    });
}

/// Arranges for the module's entry to be closed before it is unloaded, and says whether it could.
///
/// Each shared object calls `__cxa_finalize` then, whoever has called `dlclose`.
pub fn watch_unloading(image: &Image) -> bool {
    let got = image.got();
    // SAFETY: `finalize` has the signature of `__cxa_finalize`, and calls that.
    let redirected = (got
        .entries()
        .filter(|import| import.name() == c"__cxa_finalize"))
    .map(|import| unsafe { import.redirect(finalize as *const () as usize) }.is_ok());
    redirected.reduce(|all, next| all && next).unwrap_or(false)
}

unsafe extern "C-unwind" fn finalize(module: *mut c_void) {
    unsafe extern "C-unwind" {
        fn __cxa_finalize(module: *mut c_void);
    }
    // SAFETY: the handle is the one that the module gave for this function.
    unsafe { __cxa_finalize(module) };
    let is_its = |entry: &&Entry| {
        let [start, end] = entry.module().extent;
        (start..end).contains(&(module as u64))
    };
    entries().filter(is_its).for_each(close);
}
