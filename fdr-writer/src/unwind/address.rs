//! From a frame to its address in this process, and back.

use fdr_format::extension::Frame;
use fdr_ring::{mix, os};

use super::cache::Cache;
use super::loader;
use super::module::Module;
use crate::state::recorder::Recorder;

/// Where a frame of `recorder`'s ring is in this process, if its module is loaded. It takes the loader's lock.
pub fn address_of(recorder: &Recorder, frame: Frame) -> Option<usize> {
    let address = frame.address() as usize;
    if frame.module() == 0 {
        return Some(address);
    }
    let mut found = None;
    loader::each_module(&mut |bias, _, _| {
        let address = bias.wrapping_add(address);
        let is_its =
            |found: Module| found.image.bias() == bias && found.id_in(recorder) == frame.module();
        found = found.or(loader::image_at(address)
            .is_some_and(is_its)
            .then_some(address));
    });
    found
}

/// The frame of the call that returns to `return_address`. It is async-signal-safe, and leaves `errno` alone.
#[inline(always)]
pub fn caller_frame(recorder: &Recorder, return_address: usize) -> Frame {
    static FRAMES: Cache<4096> = Cache::new();
    let find = || Some(find_frame(recorder, return_address.wrapping_sub(1)));
    let word = FRAMES.get(mix(0, recorder.epoch.into()), return_address as u64, find);
    Frame::from_bytes(word.unwrap_or(0).to_le_bytes())
}

#[cold]
#[inline(never)]
fn find_frame(recorder: &Recorder, address: usize) -> u64 {
    let found = os::keeping_errno(|| {
        let module = loader::image_at(address)?;
        let id = Some(module.id_in(recorder)).filter(|&id| id != 0)?;
        Some((id, module.image.bias()))
    });
    let (id, bias) = found.unwrap_or_default();
    u64::from_le_bytes(Frame::new(id, address.wrapping_sub(bias) as u64).to_bytes())
}
