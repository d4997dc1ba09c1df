//! Takes stack samples, and puts them in the ring.
//!
//! [`record_from`] walks the stack ([`walk`]), asking which module each address is in ([`loader`]) and how
//! its frame is laid out ([`fdr_unwind`]). The answers are remembered for all threads ([`cache`]).

mod address;
mod cache;
mod files;
mod labels;
mod loader;
mod memory;
mod module;
mod walk;

use std::mem::MaybeUninit;
use std::ops::Range;

use fdr_format::extension::{Frame, SampleKind};
use fdr_ring::{Placeholder, SampleHeader, SampleRing, os};

use crate::state::class::Class;
use crate::state::recorder::{self, Recorder};
use crate::thread;
use walk::Walk;

pub use address::{address_of, caller_frame};
pub use cache::Cache;
pub use fdr_unwind::Registers;
pub use loader::{notice_jump_page, notice_modules};

/// A deeper stack is walked twice, to count its frames and to store them.
const FRAMES_AT_ONCE: usize = 128;

/// Sets up what [`record_from`] needs and cannot get without locking or allocating.
pub fn prepare() {
    loader::prepare();
    // The readers are built on the stack, and a plugin may bring the process here on a small one.
    crate::sys::side_stack::run(|| {
        fdr_unwind::prepare();
        Some(())
    });
}

/// Records a backtrace from `registers`, without its first `skip` frames.
pub extern "C" fn backtrace(registers: &Registers, skip: usize) {
    record_from(SampleKind::Backtrace, 1, 0, Class::NONE, registers, skip);
}

/// Adds this thread's stack to the recording that is on, if one is: from `registers` of a frame that is still
/// live, and without the first `skip` frames. It is async-signal-safe, never allocates, and leaves `errno` alone.
#[inline(never)]
pub fn record_from(
    kind: SampleKind,
    weight: u64,
    value: u64,
    class: Class,
    registers: &Registers,
    skip: usize,
) {
    record(
        registers.stack_pointer(),
        (kind, weight, value),
        |recorder, samples, mut header, stack| {
            header.class = labels::class_id(class, recorder);
            let walk = Walk::new(recorder, registers, stack, skip);
            store(recorder, samples, header, &walk);
        },
    );
}

/// Walks this thread's stack from `registers` into `room`. Returns the frames' words, and whether outer ones are
/// missing. It is async-signal-safe.
pub fn frames_from<'a>(
    recorder: &'static Recorder,
    registers: &Registers,
    room: &'a mut [MaybeUninit<u64>],
) -> (&'a [u64], bool) {
    let Some((_, stack)) = thread::for_sample(recorder, registers.stack_pointer()) else {
        return (&[], true);
    };
    let (depth, mut count) = (recorder.settings.stack_depth().min(room.len()), 0);
    let is_whole = Walk::new(recorder, registers, stack, 0).run(depth, |frame| {
        if let Some(place) = room.get_mut(count) {
            place.write(u64::from_le_bytes(frame.to_bytes()));
            count += 1;
        }
    });
    // SAFETY: the walk has written the first `count`.
    (
        unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) },
        !is_whole,
    )
}

/// Adds CPU time that this thread is known to have used, but not where. It is async-signal-safe.
pub fn record_without_stack(periods: u64, period: u64) {
    let here = Registers::here().stack_pointer();
    record(
        here,
        (SampleKind::Cpu, periods, period),
        |recorder, samples, header, _| {
            let frame = Placeholder::AfterLastSample.frame(recorder.ring_with_samples());
            recorder.ring.wait_for_sample_room(&samples);
            samples.add(&header, [u64::from_le_bytes(frame.to_bytes())].into_iter());
        },
    );
}

/// Gives `write` the header of a sample of this thread, and the part of its stack that can be read.
#[inline(always)]
fn record(
    stack_pointer: usize,
    (kind, weight, value): (SampleKind, u64, u64),
    write: impl FnOnce(&Recorder, SampleRing, SampleHeader, Range<usize>),
) {
    let Some(recorder) = recorder::active() else {
        return;
    };
    let Some(samples) = recorder.ring_with_samples().samples() else {
        return;
    };
    os::keeping_errno(|| {
        let Some((owner, stack)) = thread::for_sample(recorder, stack_pointer) else {
            return samples.count_dropped(1);
        };
        let header = SampleHeader {
            owner,
            tick: recorder.clock.now(),
            weight,
            value,
            kind: kind as u16,
            ..SampleHeader::default()
        };
        write(recorder, samples, header, stack);
        recorder
            .ring
            .refine_calibration(recorder.clock, header.tick);
    });
}

#[inline(always)]
fn store(recorder: &Recorder, samples: SampleRing, mut header: SampleHeader, walk: &Walk) {
    let depth = recorder.settings.stack_depth().min(samples.max_frames());
    let (mut first, mut count) = ([MaybeUninit::uninit(); FRAMES_AT_ONCE], 0);
    let word = |frame: Frame| u64::from_le_bytes(frame.to_bytes());
    header.cut = !walk.run(depth, |frame| {
        if let Some(place) = first.get_mut(count) {
            place.write(word(frame));
        }
        count += 1;
    });
    recorder.ring.wait_for_sample_room(&samples);
    let mut sample = samples.reserve(count);
    if let Some(frames) = first.get(..count) {
        for frame in frames {
            // SAFETY: the walk has written the first `count`.
            sample.push(unsafe { frame.assume_init() });
        }
    } else {
        walk.run(count, |frame| {
            sample.push(word(frame));
            count -= 1;
        });
        if count > 0 {
            return samples.count_dropped(1);
        }
    }
    sample.finish(&header);
}
