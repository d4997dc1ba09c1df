//! A thread's life in a recording: joining it, forking, and ending.
//!
//! Signals are held back meanwhile, so that no handler meets a thread that is half set up.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::{io, ptr};

use super::scratch::Scratch;
use super::{NO_EPOCH, Thread, with_thread};
use crate::recorder::{self, Recorder};
use crate::{gate, process};
use fdr_ring::os;
use fdr_ring::{Identity, Owner, ThreadName, ThreadSlot};

/// How many threads a new one checks for signs of life, when buffers are short.
const THREADS_TO_REAP: usize = 16;
/// How many events a thread that found no slot drops before it searches again.
const EVENTS_BETWEEN_CLAIMS: u32 = 1024;

const NO_KEY: u32 = u32::MAX;
/// The key whose destructor tells of a thread's end. glibc runs it after Rust's and C++'s own.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

fn check(code: libc::c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code)),
    }
}

/// Makes the key by which we hear of each thread's end. Calls must not overlap.
pub fn create_key() -> io::Result<()> {
    if KEY.load(Relaxed) == NO_KEY {
        let mut key = 0;
        // SAFETY: the handler may run on any thread at any time.
        check(unsafe { libc::pthread_key_create(&mut key, Some(at_thread_end)) })?;
        KEY.store(key as _, Relaxed);
    }
    Ok(())
}

/// Asks to hear of each thread's end and of each fork. Calls must not overlap.
pub fn install_hooks() -> io::Result<()> {
    static HEARS_OF_FORKS: AtomicBool = AtomicBool::new(false);
    create_key()?;
    if !HEARS_OF_FORKS.load(Relaxed) {
        // SAFETY: the handlers may run on any thread at any time.
        check(unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork))
        })?;
        HEARS_OF_FORKS.store(true, Relaxed);
    }
    Ok(())
}

/// The key's value, if the thread is to stay for one more round of destructors.
const STAY: *const c_void = ptr::without_provenance(2);
const LEAVE: *const c_void = ptr::without_provenance(1);

/// Other keys' destructors follow in the same round, and each would begin another buffer.
extern "C" fn at_thread_end(value: *mut c_void) {
    // SAFETY: the key exists, and its value is never followed.
    let stay = || unsafe { libc::pthread_setspecific(KEY.load(Relaxed) as _, LEAVE) } == 0;
    if value.cast_const() == STAY && stay() {
        return;
    }
    with_thread(|thread| thread.as_recorder(|| thread.end()));
}

/// Other fork handlers may run traced code before [`after_fork`], so until then each event asks
/// which process it is in.
extern "C" fn before_fork() {
    if let Some(recorder) = recorder::active() {
        recorder.has_forked.store(true, Relaxed);
    }
    with_thread(Thread::expect_fork);
}

extern "C" fn after_fork() {
    with_thread(|thread| {
        thread.notice_fork();
        thread.life.is_forking.set(false);
        thread.allocations.after_fork();
        thread.notice_wiped_gate();
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The thread has not joined `recorder`, though a forked one has brought its stack along.
    New,
    Joined,
    /// There was no memory for it in `recorder`.
    Failed,
    Ended,
}

pub struct Life {
    phase: Cell<Phase>,
    recorder: Cell<Option<&'static Recorder>>,
    slot: Cell<Option<ThreadSlot<'static>>>,
    scratch: Cell<Option<&'static Scratch>>,
    identity: Cell<Identity>,
    name: Cell<ThreadName>,
    events_until_claim: Cell<u32>,
    is_forking: Cell<bool>,
}

impl Life {
    pub const fn new() -> Self {
        Self {
            phase: Cell::new(Phase::New),
            recorder: Cell::new(None),
            slot: Cell::new(None),
            scratch: Cell::new(None),
            identity: Cell::new(Identity {
                pid: 0,
                tid: 0,
                namespace: 0,
            }),
            name: Cell::new(ThreadName([0; _])),
            events_until_claim: Cell::new(0),
            is_forking: Cell::new(false),
        }
    }

    pub fn recorder(&self) -> Option<&'static Recorder> {
        self.recorder.get()
    }

    pub fn is_forking(&self) -> bool {
        self.is_forking.get()
    }

    pub fn claimed_slot(&self) -> Option<ThreadSlot<'static>> {
        self.slot.get()
    }

    /// The thread's slot. Without one, it searches now and then.
    pub fn slot(&self, recorder: &'static Recorder) -> Option<ThreadSlot<'static>> {
        if self.slot.get().is_none() {
            let wait = self.events_until_claim.get();
            self.events_until_claim
                .set(wait.checked_sub(1).unwrap_or(EVENTS_BETWEEN_CLAIMS));
            if wait == 0 {
                self.slot.set(
                    recorder
                        .ring
                        .claim_slot(self.identity.get(), &self.name.get()),
                );
            }
        }
        self.slot.get()
    }

    fn is_in(&self, recorder: &Recorder) -> bool {
        self.recorder
            .get()
            .is_some_and(|own| ptr::eq(own, recorder))
    }
}

impl Thread {
    /// Makes sure that the thread is set up for `recorder`, if it can be. It is part of the slow path.
    pub(super) fn join(&self, recorder: &'static Recorder) -> bool {
        let life = &self.life;
        if life.is_forking.get() {
            self.notice_fork();
        }
        self.notice_wiped_gate();
        let is_settled =
            life.is_in(recorder) && matches!(life.phase.get(), Phase::Joined | Phase::Failed);
        if !is_settled {
            if self.is_busy() {
                return false;
            }
            self.set_up(recorder);
        }
        life.phase.get() == Phase::Joined
    }

    /// Who the thread is in `recorder`, which it joins if it can. `None` while it is being set up.
    #[inline]
    pub(super) fn owner(&self, recorder: &'static Recorder) -> Option<Owner> {
        let life = &self.life;
        // An ended thread stays so, since no destructor may be left to end it again.
        let is_known = life.is_in(recorder) && life.phase.get() != Phase::New;
        if !is_known || life.is_forking.get() || gate::epoch() == 0 {
            self.as_recorder(|| self.join(recorder))?;
        }
        let is_in = life.is_in(recorder);
        let slot = life.slot.get().filter(|_| is_in);
        Some(slot.map(|slot| slot.owner).unwrap_or_else(|| {
            let Identity { pid, tid, .. } = if is_in {
                life.identity.get()
            } else {
                process::identity()
            };
            Owner {
                incarnation: 0,
                pid,
                tid,
            }
        }))
    }

    #[cold]
    fn set_up(&self, recorder: &'static Recorder) {
        let life = &self.life;
        self.machine_stack.locate();
        let min_duration = recorder.settings.min_duration;
        self.min_ticks
            .set(recorder.ring.calibration().ticks(min_duration));
        let identity = process::identity();
        let is_ending = life.phase.get() == Phase::Ended;
        let is_same_recording = life.is_in(recorder);
        if !is_same_recording || life.scratch.get().is_none() {
            self.use_scratch(life.scratch.get().or_else(Scratch::take));
        }
        // A late destructor goes on as the same thread.
        if !(is_same_recording && is_ending && life.slot.get().is_some_and(|slot| slot.resume())) {
            self.forget_ring();
        }
        life.recorder.set(Some(recorder));
        life.identity.set(identity);
        life.name.set(self.given.name());
        if let Some(scratch) = life.scratch.get() {
            match recorder.ring.is_short_of_buffers() {
                true if recorder.is_guest() => recorder.ring.head().wake_supervisor(),
                true => (recorder.ring).reap(identity.namespace, THREADS_TO_REAP, |it| {
                    os::is_gone(it.pid, it.tid)
                }),
                false => {}
            }
            if let Some(slot) = life.slot(recorder) {
                process::note_joined(identity.pid);
                self.given.publish_slot(&recorder.ring, &slot);
                if is_ending {
                    scratch.lend_to(slot);
                }
            }
            life.phase.set(Phase::Joined);
            let value = if is_ending { LEAVE } else { STAY };
            // SAFETY: the key exists before any recorder does, and its value is never followed.
            unsafe { libc::pthread_setspecific(KEY.load(Relaxed) as _, value) };
        } else {
            life.phase.set(Phase::Failed);
        }
        self.let_go(NO_EPOCH);
    }

    fn use_scratch(&self, scratch: Option<&'static Scratch>) {
        self.writer.close_limit();
        self.life.scratch.set(scratch);
        self.stack.clear();
        self.queue.drain(|_, _| {});
        // SAFETY: the thread holds the area until it calls this again.
        scratch.map(|area| unsafe { self.stack.move_to(area.frames()) });
    }

    /// Makes room for more calls than a thread ordinarily has open, unless that has been done.
    #[cold]
    pub(super) fn deepen_stack(&self) -> bool {
        let frames = self.life.scratch.get().and_then(Scratch::deep_frames);
        // SAFETY: they are the larger ones of the area that the thread holds.
        frames.is_some_and(|frames| unsafe { self.stack.move_to(frames) })
    }

    /// Lets go of a slot and a buffer that are not this thread's to give back.
    fn forget_ring(&self) {
        self.writer.forget();
        self.unreported.set(0);
        self.life.slot.set(None);
        self.life.events_until_claim.set(0);
    }

    /// Has each event ask which process it is in.
    pub(super) fn expect_fork(&self) {
        self.life.is_forking.set(true);
        self.writer.close_limit();
    }

    /// Finds out about a fork that may have run no handlers. Only the child's first thread has anything to drop.
    #[inline]
    pub(super) fn notice_wiped_gate(&self) {
        if gate::epoch() == 0
            && let Some(recorder) = recorder::active()
            && os::tid() as u32 == std::process::id()
        {
            recorder.has_forked.store(true, Relaxed);
            self.close_gate();
            self.notice_fork();
            self.allocations.after_fork();
            gate::reopen(recorder.epoch);
        }
    }

    /// In a child, drops what belongs to the parent. The open calls go on in both.
    fn notice_fork(&self) {
        let life = &self.life;
        if life.phase.get() != Phase::New && life.identity.get().pid != std::process::id() {
            os::with_signals_blocked(|| {
                self.forget_ring();
                life.identity.set(process::identity());
                life.phase.set(Phase::New);
                life.scratch.get().inspect(|area| area.keep());
            });
        }
    }

    fn end(&self) {
        let life = &self.life;
        // The thread may have been cancelled in mid-record, never to return there.
        if self.is_busy() {
            self.recover();
        }
        self.let_go(NO_EPOCH);
        self.record_queue();
        life.phase.set(Phase::Ended);
        if let (Some(recorder), Some(slot)) = (life.recorder.get(), life.slot.get()) {
            slot.set_name(&self.given.name());
            self.writer.release(&recorder.ring, &slot);
            slot.end();
        }
        let scratch = life.scratch.get();
        self.use_scratch(None);
        scratch.inspect(|area| area.give_back());
    }
}
