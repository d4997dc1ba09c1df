//! The ids by which samples name their modules and classes in the ring. All of it is async-signal-safe.

use fdr_ring::{Labels, mix};

use super::cache::Cache;
use super::files;
use super::module::Module;
use crate::state::class::Class;
use crate::state::recorder::Recorder;
use crate::sys::side_stack;

/// The id that `find` gives to `key` in the recorder's ring, or 0.
#[inline(always)]
fn label_id(recorder: &Recorder, key: u64, find: impl FnOnce() -> Option<u16>) -> u16 {
    static IDS: Cache<4096> = Cache::new();
    let find = || Some(find().unwrap_or(0).into());
    IDS.get(mix(0, recorder.epoch.into()), key, find)
        .unwrap_or(0) as u16
}

impl Module {
    /// The id of its label in the recorder's ring, or 0.
    #[inline(always)]
    pub fn id_in(&self, recorder: &Recorder) -> u16 {
        let add = || side_stack::run(|| self.add_label(recorder));
        label_id(recorder, self.fingerprint, add)
    }

    #[cold]
    #[inline(never)]
    fn add_label(&self, recorder: &Recorder) -> Option<u16> {
        let build_id = self.image.build_id().unwrap_or_default();
        files::with(self, |path, stamp| {
            let stamp = stamp.as_ref().map_or(&[][..], |it| it.as_bytes());
            (recorder.ring_with_samples()).label(Labels::Code, &[path.to_bytes(), build_id, stamp])
        })
    }
}

/// The id of a class's label in the recorder's ring, or 0.
#[inline]
pub fn class_id(class: Class, recorder: &Recorder) -> u16 {
    match class.name() {
        "" => 0,
        name => label_id(recorder, class.index().into(), || {
            recorder
                .ring_with_samples()
                .label(Labels::Classes, &[name.as_bytes()])
        }),
    }
}
