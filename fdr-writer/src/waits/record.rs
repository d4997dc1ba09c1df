//! Puts long waits and wake-ups in the ring, with their stacks.

use fdr_format::extension::WakeKind;
use fdr_ring::{LibcCall, MAX_TARGET_BYTES, Outcome, Owner, Settings, WaitRecord};

use super::call::Call;
use super::context::Context;
use crate::state::recorder::Recorder;
use crate::sys::side_stack;
use crate::thread::{note_long_wait, without_waits};
use crate::unwind::{self, Registers};

/// A wait that is about to be recorded. The fields mean what those of a [`WaitRecord`] do.
pub struct LongWait {
    pub context: Context,
    pub start: u64,
    pub end: u64,
    /// As the function left it.
    pub errno: i32,
    pub object: u64,
    pub mutex: u64,
    pub holder: Option<(u32, u32)>,
    pub timed_out: bool,
    target: ([u8; MAX_TARGET_BYTES], usize),
}

impl LongWait {
    /// Sets the path or the peer. A long one loses its beginning.
    pub fn set_target(&mut self, target: &[u8]) {
        let target = &target[target.len().saturating_sub(MAX_TARGET_BYTES)..];
        self.target.0[..target.len()].copy_from_slice(target);
        self.target.1 = target.len();
    }

    /// Records a wake-up of [`Self::object`] on behalf of another thread, of whose stack only `frames` are known.
    pub fn add_wake(
        &self,
        owner: Owner,
        call: LibcCall,
        kind: WakeKind,
        tick: u64,
        frames: &[u64],
    ) {
        let record = wake_record(owner, call, kind, tick, self.object);
        add(
            &self.context,
            &WaitRecord {
                cut: true,
                ..record
            },
            frames,
        );
    }
}

fn wake_record(
    owner: Owner,
    call: LibcCall,
    kind: WakeKind,
    tick: u64,
    object: u64,
) -> WaitRecord<'static> {
    WaitRecord {
        owner,
        call,
        outcome: Outcome::Wake(kind),
        start_tick: tick,
        end_tick: tick,
        object,
        mutex: 0,
        holder: None,
        target: &[],
        cut: false,
    }
}

fn add(context: &Context, record: &WaitRecord, frames: &[u64]) {
    let recorder = context.recorder;
    if let Some(waits) = recorder.ring_with_samples().waits() {
        recorder.ring.wait_for_sample_room(&waits.queue());
        waits.add(record, frames);
    }
    (recorder.ring).refine_calibration(recorder.clock, record.end_tick);
}

/// Runs `work` on a side stack, with signals blocked, `errno` kept and its own calls not recorded.
#[inline(always)]
fn aside(context: &Context, work: impl FnOnce()) {
    if !context
        .recorder
        .ring
        .flags()
        .is_some_and(|it| it.is_paused())
    {
        side_stack::run(|| {
            without_waits(work);
            Some(())
        });
    }
}

impl Call {
    /// Records the wait that has ended at `end`, as `describe` leaves it.
    #[cold]
    #[inline(never)]
    pub(super) fn record_wait(
        &self,
        recorder: &Recorder,
        end: u64,
        describe: &mut dyn FnMut(&mut LongWait),
    ) {
        let Some(context) = &Context::get().filter(|it| it.recorder.epoch == recorder.epoch) else {
            return;
        };
        aside(context, || {
            let mut wait = LongWait {
                context: *context,
                start: self.wait.start_tick,
                end,
                errno: std::io::Error::last_os_error().raw_os_error().unwrap_or(0),
                object: self.wait.object,
                mutex: self.wait.mutex,
                holder: None,
                timed_out: false,
                target: ([0; _], 0),
            };
            describe(&mut wait);
            let record = WaitRecord {
                owner: context.owner,
                call: self.function(),
                outcome: if wait.timed_out {
                    Outcome::TimedOut
                } else {
                    Outcome::Returned
                },
                start_tick: wait.start,
                end_tick: wait.end,
                object: wait.object,
                mutex: wait.mutex,
                holder: wait.holder,
                target: &wait.target.0[..wait.target.1],
                cut: false,
            };
            self.add_with_stack(context, record);
        });
    }

    /// Records that this call wakes those who wait for `object`, whose key may take system calls to find.
    #[cold]
    #[inline(never)]
    pub fn wake(&self, context: &Context, object: &dyn Fn() -> u64, kind: WakeKind, tick: u64) {
        aside(context, || {
            let record = wake_record(context.owner, self.function(), kind, tick, object());
            self.add_with_stack(context, record);
        });
    }

    /// Its frame is for a side stack only.
    #[inline(never)]
    fn add_with_stack(&self, context: &Context, record: WaitRecord) {
        let caller = self.wait.caller;
        let registers = Registers::in_call(caller.pc as _, caller.sp as _, caller.fp as _);
        let mut room = [std::mem::MaybeUninit::uninit(); Settings::MAX_STACK_DEPTH];
        let (frames, cut) = unwind::frames_from(context.recorder, &registers, &mut room);
        add(context, &WaitRecord { cut, ..record }, frames);
        if !matches!(record.outcome, Outcome::Wake(_)) {
            note_long_wait(context.recorder, record.start_tick, caller, |address| {
                let frame = unwind::caller_frame(context.recorder, address);
                address as u64 == caller.pc
                    || frames.contains(&u64::from_le_bytes(frame.to_bytes()))
            });
        }
    }
}
