//! Lets the call of a function that has a rule last until the function that it has jumped to returns.
//!
//! That return cannot be seen, unless the callee has sleds. So the tail exit is written at once, as the last record,
//! and taken back if the next thing that the thread does proves that the call goes on: an entry at the same place with
//! the same return address, or a long wait under that address. The callee's exit then ends the call again.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fdr_ring::Record;

use super::Thread;
use super::machine_stack::first_unreadable_page;
use super::shadow_stack::Frame;
use crate::state::flags;
use crate::state::recorder::Recorder;

/// What begins this soon after a jump is taken for its target.
const PROMPT: Duration = Duration::from_micros(50);
/// Following a tail call takes about a microsecond. Under a budget, a thread does so this often, after a burst.
const PERIOD: Duration = Duration::from_micros(500);
const BURST: u64 = 256;

/// What the code around a tail call tells. A call through a pointer gives many functions one return address.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Jump {
    pub return_address: usize,
    /// Whatever has that return address next is the callee, or a new call of the same function.
    pub is_certain: bool,
    /// The target is fixed, and has no sled that is on.
    pub is_to_untraced: bool,
}

impl Jump {
    /// # Safety
    /// `slot` must be the place of a call that is in the trampoline of a tail exit's sled.
    pub unsafe fn at(slot: usize) -> Self {
        // SAFETY: the function's return address is there.
        let return_address = usize::from_ne_bytes(unsafe { read(slot) });
        let mut jump = Self {
            return_address,
            ..Self::default()
        };
        let has_rules = !flags::is_safe(u64::MAX);
        if cfg!(target_arch = "x86_64") && has_rules {
            // SAFETY: the sled's return address lies below the slot, and leads to a no-op and the jump. No more is read
            // than the instructions that are about to run, and the page of the one that the call returns to.
            unsafe {
                let code = usize::from_ne_bytes(read(slot - 8)) + 1;
                let distance = match read(code) {
                    [0xe9] => Some(5 + i32::from_le_bytes(read(code + 1)) as isize),
                    [0xeb] => Some(2 + i8::from_le_bytes(read(code + 1)) as isize),
                    _ => None,
                };
                let target = distance.map(|distance| code.wrapping_add_signed(distance));
                let has_sled = target.is_some_and(|it| read(it) == [0xa9] && read(it + 1) == [9]);
                let is_called_directly = return_address % PAGE >= 5
                    && is_readable(return_address)
                    && read(return_address - 5) == [0xe8];
                jump.is_certain = has_sled || is_called_directly;
                jump.is_to_untraced = target.is_some() && !has_sled;
            }
        }
        jump
    }
}

const PAGE: usize = 4096;

/// A fiber's first function may have any number for a return address, so the kernel is asked once for each page.
fn is_readable(return_address: usize) -> bool {
    static KNOWN: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];
    let last = return_address | (PAGE - 1);
    let known = &KNOWN[last / PAGE % KNOWN.len()];
    if known.load(Relaxed) != last && first_unreadable_page(last - (PAGE - 1), last).is_none() {
        known.store(last, Relaxed);
    }
    known.load(Relaxed) == last
}

/// # Safety
/// The bytes must be readable.
unsafe fn read<const N: usize>(address: usize) -> [u8; N] {
    // SAFETY: they are readable, and need no alignment.
    unsafe { std::ptr::with_exposed_provenance::<[u8; N]>(address).read() }
}

/// A call whose tail exit is the thread's last record. While there is one, every event takes the slow path.
#[derive(Clone, Copy)]
pub struct Departed {
    frame: Frame,
    tick: u64,
    jump: Jump,
}

impl Departed {
    fn is_prompt(&self, recorder: &Recorder, tick: u64) -> bool {
        tick.wrapping_sub(self.tick) <= recorder.ring.calibration().ticks(PROMPT)
    }
}

impl Thread {
    /// Ends the innermost call with a tail exit, which can be taken back if it has a rule that it has not broken yet.
    pub(super) fn depart(&self, recorder: &'static Recorder, tick: u64, jump: Jump) {
        let frame = self.stack.frame(0);
        let id = frame.token.id();
        let may_go_on = flags::has_rule(id)
            && flags::broken_rule(id, false, tick.saturating_sub(frame.start)).is_none();
        if !may_go_on {
            return self.end_call(recorder, tick, 0, Record::TailExit { id });
        }
        if recorder.settings.overhead_percent.is_some() {
            let period = recorder.ring.calibration().ticks(PERIOD);
            let earliest = tick.saturating_sub(period.saturating_mul(BURST));
            (self.follow_tails_from)
                .update(|from| from.max(earliest).min(tick).saturating_add(period));
        }
        (self.writer).unsettled(|| self.write(recorder, tick, Record::TailExit { id }));
        self.stack.pop(1);
        match self.unreported.get() {
            0 => self.departed.set(Some(Departed { frame, tick, jump })),
            _ => self.writer.settle(),
        }
    }

    /// Opens the departed call again if `next` is its callee, and says so. Otherwise its exit stands.
    pub(super) fn resume(
        &self,
        recorder: &'static Recorder,
        tick: u64,
        next: Option<&Frame>,
    ) -> bool {
        let Some(call @ Departed { frame, jump, .. }) = self.departed.take() else {
            return false;
        };
        let is_callee = |next: &Frame| {
            next.token.is_on_machine_stack()
                && !next.token.is_of_hook()
                && next.stack_pointer == frame.stack_pointer
                && next.token.return_address() == frame.token.return_address()
                && next.token.id() != frame.token.id()
                && (jump.is_certain || !jump.is_to_untraced && call.is_prompt(recorder, tick))
        };
        self.reopen_if(recorder, call, next.is_some_and(is_callee))
    }

    fn reopen_if(&self, recorder: &'static Recorder, call: Departed, goes_on: bool) -> bool {
        let Departed { frame, tick, .. } = call;
        let is_short = tick.wrapping_sub(frame.start) < self.min_ticks.get();
        if !((goes_on || is_short) && self.writer.rewind(false, false)) {
            self.writer.settle();
            return false;
        }
        self.stack.push(frame, || {});
        if !goes_on {
            // Only now can a short call be left out.
            let id = frame.token.id();
            self.end_call(recorder, tick, 0, Record::TailExit { id });
        }
        goes_on
    }

    /// Moves the departed call's end to now, if a wait that began at `start` was a part of it. `place` is that of the
    /// call that waited, and `is_under` tells whether its stack has a return address.
    pub(super) fn extend_over_wait(
        &self,
        recorder: &'static Recorder,
        (start, place): (u64, usize),
        is_under: impl FnOnce(usize) -> bool,
    ) {
        let Some(call @ Departed { frame, jump, .. }) = self.departed.take() else {
            return;
        };
        let slot = frame.stack_pointer;
        let is_inside = place <= slot
            && (jump.is_certain || place == slot && call.is_prompt(recorder, start))
            && is_under(jump.return_address);
        if self.reopen_if(recorder, call, is_inside) {
            self.depart(recorder, recorder.clock.now(), jump);
        }
    }
}
