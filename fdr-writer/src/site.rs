//! A traced place in the code, which gets its id when it first runs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::recorder::Recorder;
use crate::ring::entry_word;
use crate::switches::State;
use crate::text::Text;

/// Flags beside a registration's epoch. Either keeps the site off the fast path.
const SKIPPED: u64 = 1 << 31;
const HAS_RULE: u64 = 1 << 30;
const EPOCH_MASK: u64 = HAS_RULE - 1;

/// A traced place in the code. Its layout is fixed: another copy of the recorder may be the one that uses it.
#[repr(C)]
pub struct Site {
    /// The epoch of a recording and the flags in the low half, and the site's entry word in it in the high.
    registration: AtomicU64,
    name: extern "C" fn() -> Text,
    file: Text,
    line: u32,
}

impl Site {
    /// Describes a site. `name` gives its name, or the path of a function `__fdr` nested in it.
    pub const fn new(name: extern "C" fn() -> Text, file: &'static str, line: u32) -> Self {
        Self {
            registration: AtomicU64::new(0),
            name,
            file: Text::new(file),
            line,
        }
    }

    /// The low half of the site's entry record, if it has an id in `epoch`, is on and has no rule.
    #[inline(always)]
    pub(crate) fn entry_word(&self, epoch: u32) -> Option<u32> {
        let registration = self.registration.load(Relaxed);
        (registration as u32 == epoch && State::of((registration >> 36) as u32).is_plain())
            .then_some((registration >> 32) as u32)
    }

    #[inline]
    pub(crate) fn id(&self, epoch: u32) -> Option<u32> {
        let registration = self.registration.load(Acquire);
        (registration & EPOCH_MASK == epoch.into()).then_some((registration >> 36) as u32)
    }

    /// Whether the settings of `epoch` or its switchboard are known to leave the site out. Its calls are no losses.
    pub(crate) fn is_off_in(&self, epoch: u32) -> bool {
        self.registration.load(Relaxed) as u32 == SKIPPED as u32 | epoch
            || self.id(epoch).is_some_and(|id| State::of(id).is_off())
    }

    /// The site's id, taken now if need be. Fails when ids have run out or the recording is over.
    pub(crate) fn register(&self, recorder: &Recorder) -> Option<u32> {
        self.id(recorder.epoch).or_else(|| {
            let (name, place) = (self.name(), (self.file.get(), self.line));
            self.register_as(recorder, name, place, |id| recorder.admit(id, &[name]))
        })
    }

    /// Like [`Self::register`], under any name. `admit` answers as [`Recorder::admit`] does.
    pub(crate) fn register_as(
        &self,
        recorder: &Recorder,
        name: &str,
        (file, line): (&str, u32),
        admit: impl FnOnce(u32) -> Option<bool>,
    ) -> Option<u32> {
        let before = self.registration.load(Acquire);
        if before & EPOCH_MASK >= recorder.epoch.into() {
            return self.id(recorder.epoch);
        }
        let ring = &recorder.ring;
        // Processes that share a ring do not share their sites, but should agree on ids.
        let known = recorder
            .shares_ring()
            .then(|| ring.find_name(name, file, line))
            .flatten();
        let id = known.or_else(|| ring.allocate_ids(1))?;
        let flags = match admit(id) {
            None => SKIPPED,
            Some(true) => HAS_RULE,
            Some(false) => 0,
        };
        let registration =
            u64::from(entry_word(id, false)) << 32 | flags | u64::from(recorder.epoch);
        if self
            .registration
            .compare_exchange(before, registration, Release, Relaxed)
            .is_ok()
            && known.is_none()
        {
            ring.add_name(id, name, file, line);
        }
        self.id(recorder.epoch)
    }

    fn name(&self) -> &'static str {
        let name = (self.name)().get();
        name.strip_suffix("::__fdr")
            .map_or(name, |path| path.trim_end_matches("::{{closure}}"))
    }
}
