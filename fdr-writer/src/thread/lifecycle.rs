//! A thread's life in a recording: joining it, forking, and ending.
//!
//! Signals are blocked meanwhile, so that no handler meets a thread that is half set up.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::{io, ptr};

use fdr_ring::{Identity, Owner, ThreadName, ThreadSlot, WaitCell, os};

use super::stack_pool::StackArea;
use super::{NO_EPOCH, Thread, with_thread};
use crate::state::epoch_page;
use crate::state::recorder::{self, Recorder};
use crate::sys::process;

/// How many threads a new one checks for signs of life, when buffers are short.
const THREADS_TO_REAP: usize = 16;
/// How many events a thread that found no slot drops before it searches again.
const EVENTS_BETWEEN_CLAIMS: u32 = 1024;

const NO_KEY: u32 = u32::MAX;
/// The key whose destructor runs at a thread's end. glibc runs it after Rust's and C++'s own.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

fn check(code: libc::c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code)),
    }
}

/// Creates [`KEY`]. Calls must not overlap.
pub fn create_key() -> io::Result<()> {
    if KEY.load(Relaxed) == NO_KEY {
        let mut key = 0;
        // SAFETY: the handler may run on any thread at any time.
        check(unsafe { libc::pthread_key_create(&mut key, Some(at_thread_end)) })?;
        KEY.store(key as _, Relaxed);
    }
    Ok(())
}

/// Installs the handlers for each thread's end and for each fork. Calls must not overlap.
pub fn install_hooks() -> io::Result<()> {
    static HAS_FORK_HANDLERS: AtomicBool = AtomicBool::new(false);
    create_key()?;
    if !HAS_FORK_HANDLERS.load(Relaxed) {
        // SAFETY: the handlers may run on any thread at any time.
        check(unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork))
        })?;
        HAS_FORK_HANDLERS.store(true, Relaxed);
    }
    Ok(())
}

/// The key's value, if the thread is to stay for one more round of destructors.
const STAY: *const c_void = ptr::without_provenance(2);
const LEAVE: *const c_void = ptr::without_provenance(1);

/// It waits one round, because other keys' destructors may run traced code after it, and each would begin another buffer.
extern "C" fn at_thread_end(value: *mut c_void) {
    // SAFETY: the key exists, and its value is never dereferenced.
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
        thread.lifecycle.is_forking.set(false);
        thread.allocations.after_fork();
        thread.notice_fork_without_handlers();
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The thread has not joined `recorder`, though a forked one has brought its stack along.
    New,
    Joined,
    /// There was no memory for it in `recorder`.
    Failed,
    Ended,
}

pub struct Lifecycle {
    stage: Cell<Stage>,
    recorder: Cell<Option<&'static Recorder>>,
    slot: Cell<Option<ThreadSlot<'static>>>,
    area: Cell<Option<&'static StackArea>>,
    identity: Cell<Identity>,
    name: Cell<ThreadName>,
    events_until_claim: Cell<u32>,
    is_forking: Cell<bool>,
}

impl Lifecycle {
    pub const fn new() -> Self {
        Self {
            stage: Cell::new(Stage::New),
            recorder: Cell::new(None),
            slot: Cell::new(None),
            area: Cell::new(None),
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

    /// The pid, the tid and the pid namespace with which it has joined.
    #[inline(always)]
    pub fn ids(&self) -> (u32, u32, u64) {
        let Identity {
            pid,
            tid,
            namespace,
        } = self.identity.get();
        (pid, tid, namespace)
    }

    /// Whether it has tried to join `recorder`, and cannot have forked since. An ended thread stays so, since no
    /// destructor may be left to end it again.
    #[inline(always)]
    pub fn is_settled_in(&self, recorder: &Recorder) -> bool {
        self.is_in(recorder)
            && self.stage.get() != Stage::New
            && !self.is_forking.get()
            && epoch_page::get() != 0
    }

    /// Where the thread shows its open wait. The slot of one that has ended may be another's by now.
    #[inline(always)]
    pub fn wait_cell(&self) -> Option<WaitCell<'static>> {
        let slot = self
            .slot
            .get()
            .filter(|_| self.stage.get() == Stage::Joined);
        slot?.wait_cell()
    }

    #[inline(always)]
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

    #[inline(always)]
    pub fn is_in(&self, recorder: &Recorder) -> bool {
        self.recorder
            .get()
            .is_some_and(|own| ptr::eq(own, recorder))
    }
}

impl Thread {
    /// Makes sure that the thread is set up for `recorder`, if it can be. It is part of the slow path.
    pub(super) fn join(&self, recorder: &'static Recorder) -> bool {
        let lifecycle = &self.lifecycle;
        if lifecycle.is_forking.get() {
            self.notice_fork();
        }
        self.notice_fork_without_handlers();
        let is_settled = lifecycle.is_in(recorder)
            && matches!(lifecycle.stage.get(), Stage::Joined | Stage::Failed);
        if !is_settled {
            if self.is_busy() {
                return false;
            }
            self.set_up(recorder);
        }
        lifecycle.stage.get() == Stage::Joined
    }

    /// Who the thread is in `recorder`, which it joins if it can. `None` while it is being set up.
    #[inline]
    pub(super) fn owner(&self, recorder: &'static Recorder) -> Option<Owner> {
        let lifecycle = &self.lifecycle;
        if !lifecycle.is_settled_in(recorder) {
            self.as_recorder(|| self.join(recorder))?;
        }
        let is_in = lifecycle.is_in(recorder);
        let slot = lifecycle.slot.get().filter(|_| is_in);
        Some(slot.map(|slot| slot.owner).unwrap_or_else(|| {
            let Identity { pid, tid, .. } = if is_in {
                lifecycle.identity.get()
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
        let lifecycle = &self.lifecycle;
        self.machine_stack.locate();
        self.follow_tails_from.set(0);
        let min_duration = recorder.settings.min_duration;
        self.min_ticks
            .set(recorder.ring.calibration().ticks(min_duration));
        let identity = process::identity();
        let is_ending = lifecycle.stage.get() == Stage::Ended;
        let is_same_recording = lifecycle.is_in(recorder);
        if !is_same_recording || lifecycle.area.get().is_none() {
            self.use_area(lifecycle.area.get().or_else(StackArea::take));
        }
        // A late destructor goes on as the same thread.
        if !(is_same_recording
            && is_ending
            && lifecycle.slot.get().is_some_and(|slot| slot.resume()))
        {
            self.forget_ring();
        }
        lifecycle.recorder.set(Some(recorder));
        lifecycle.identity.set(identity);
        lifecycle.name.set(self.attributes.name());
        if let Some(area) = lifecycle.area.get() {
            match recorder.ring.is_short_of_buffers() {
                true if recorder.is_under_fdr_record() => recorder.ring.head().wake_supervisor(),
                true => (recorder.ring).reap(identity.namespace, THREADS_TO_REAP, |it| {
                    os::is_gone(it.pid, it.tid)
                }),
                false => {}
            }
            if let Some(slot) = lifecycle.slot(recorder) {
                process::note_joined(identity.pid);
                self.attributes.publish_slot(&recorder.ring, &slot);
                (slot.wait_cell()).inspect(|it| it.set_stack_end(self.machine_stack.end() as u64));
                if is_ending {
                    area.free_after(slot);
                }
            }
            lifecycle.stage.set(Stage::Joined);
            let value = if is_ending { LEAVE } else { STAY };
            // SAFETY: the key exists before any recorder does, and its value is never dereferenced.
            unsafe { libc::pthread_setspecific(KEY.load(Relaxed) as _, value) };
        } else {
            lifecycle.stage.set(Stage::Failed);
        }
        self.set_status(NO_EPOCH);
    }

    fn use_area(&self, area: Option<&'static StackArea>) {
        self.writer.close_limit();
        self.lifecycle.area.set(area);
        self.departed.set(None);
        self.stack.clear();
        self.queue.drain(|_, _| {});
        // SAFETY: the thread holds the area until it calls this again.
        area.map(|area| unsafe { self.stack.move_to(area.frames()) });
    }

    /// Makes room for more calls than a thread ordinarily has open, unless that has been done.
    #[cold]
    pub(super) fn deepen_stack(&self) -> bool {
        let frames = self.lifecycle.area.get().and_then(StackArea::deep_frames);
        // SAFETY: the frames belong to the area that this thread holds, and outnumber the present ones.
        frames.is_some_and(|frames| unsafe { self.stack.move_to(frames) })
    }

    /// Forgets the slot and the buffer without releasing them: they belong to the parent, or to an earlier recording.
    fn forget_ring(&self) {
        self.departed.set(None);
        self.writer.forget();
        self.unreported.set(0);
        self.waits.waiter.set(None);
        self.lifecycle.slot.set(None);
        self.lifecycle.events_until_claim.set(0);
    }

    /// Has each event check whether the pid has changed.
    pub(super) fn expect_fork(&self) {
        self.lifecycle.is_forking.set(true);
        self.writer.close_limit();
    }

    /// Finds out about a fork that may have run no handlers. Only the child's first thread has anything to drop.
    #[inline]
    pub(super) fn notice_fork_without_handlers(&self) {
        if epoch_page::get() == 0
            && let Some(recorder) = recorder::active()
            && os::tid() as u32 == std::process::id()
        {
            recorder.has_forked.store(true, Relaxed);
            self.disable_fast_path();
            self.notice_fork();
            self.allocations.after_fork();
            epoch_page::restore(recorder.epoch);
        }
    }

    /// In a child, drops what belongs to the parent. The open calls go on in both.
    fn notice_fork(&self) {
        let lifecycle = &self.lifecycle;
        if lifecycle.stage.get() != Stage::New && lifecycle.identity.get().pid != std::process::id()
        {
            os::with_signals_blocked(|| {
                self.forget_ring();
                lifecycle.identity.set(process::identity());
                lifecycle.stage.set(Stage::New);
                lifecycle.area.get().inspect(|area| area.keep());
            });
        }
    }

    fn end(&self) {
        let lifecycle = &self.lifecycle;
        // The thread may have been cancelled in mid-record, never to return there.
        if self.is_busy() {
            self.recover();
        }
        self.set_status(NO_EPOCH);
        self.record_queue();
        lifecycle.stage.set(Stage::Ended);
        if let (Some(recorder), Some(slot)) = (lifecycle.recorder.get(), lifecycle.slot.get()) {
            slot.set_name(&self.attributes.name());
            self.writer.release(&recorder.ring, &slot);
            slot.end();
        }
        let area = lifecycle.area.get();
        self.use_area(None);
        area.inspect(|area| area.give_back());
    }
}
