//! Finds a sample's frames in the process that has taken it.

use fdr_format::extension::Frame;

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
