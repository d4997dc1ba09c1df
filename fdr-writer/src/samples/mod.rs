//! Takes stack samples, and puts them in the ring.
//!
//! [`record_from`] walks the stack ([`walk`]), asking which module each address is in ([`image`]) and how
//! its frame is laid out ([`cpu`]). The answers are remembered for all threads ([`memo`]).

mod address;
mod class;
#[cfg_attr(target_arch = "x86_64", path = "cpu/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "cpu/aarch64.rs")]
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "cpu/portable.rs"
)]
mod cpu;
mod image;
mod loader;
mod memo;
mod memory;

#[cfg(target_arch = "x86_64")]
mod tables;
mod walk;

use std::mem::MaybeUninit;

pub use address::address_of;
pub use class::Class;
pub use cpu::Registers;
use fdr_format::extension::{Frame, SampleKind};
pub use loader::{notice_jump_page, notice_modules};

use crate::recorder::{self, Recorder};
use crate::thread;
use fdr_ring::os;
use fdr_ring::{SampleHeader, SampleRing};
use walk::Walk;

/// A deeper stack is walked twice, to count its frames and to store them.
const FRAMES_AT_ONCE: usize = 128;

/// Sets up what [`record_from`] needs and cannot get without locking or allocating.
pub fn prepare() {
    loader::prepare();
    cpu::prepare();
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
    let Some(recorder) = recorder::active() else {
        return;
    };
    let Some(samples) = recorder.ring_with_samples().samples() else {
        return;
    };
    os::keeping_errno(|| {
        let Some((owner, stack)) = thread::for_sample(recorder, registers.stack_pointer()) else {
            return samples.count_dropped();
        };
        let header = SampleHeader {
            owner,
            tick: recorder.clock.now(),
            weight,
            value,
            kind: kind as u16,
            cut: false,
            class: class.id_in(recorder),
        };
        let walk = Walk::new(recorder, registers, stack, skip);
        store(recorder, samples, header, &walk);
        recorder.clock.refine(&recorder.ring, header.tick);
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
            return samples.count_dropped();
        }
    }
    sample.finish(&header);
}
