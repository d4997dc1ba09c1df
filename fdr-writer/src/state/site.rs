//! A traced place in the code, which gets its id when it first runs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fdr_ring::{FunctionFlags, Ring, entry_word, pattern};

use super::flags;
use super::recorder::Recorder;
use crate::types::Text;

/// A flag beside a registration's epoch, which keeps the site off the fast path.
const SKIPPED: u64 = 1 << 31;
const EPOCH_MASK: u64 = SKIPPED - 1;

/// A traced place in the code. Its layout is fixed: another copy of the recorder may be the one that uses it.
#[repr(C)]
pub struct Site {
    /// The low half holds a recording's epoch and [`SKIPPED`]. The high half is the site's entry word in that recording.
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

    /// The low half of the site's entry record, if it has an id in `epoch` and is on.
    #[inline(always)]
    pub(crate) fn entry_word(&self, epoch: u32) -> Option<u32> {
        let registration = self.registration.load(Relaxed);
        (registration as u32 == epoch && !flags::is_off((registration >> 36) as u32))
            .then_some((registration >> 32) as u32)
    }

    #[inline]
    pub(crate) fn id(&self, epoch: u32) -> Option<u32> {
        let registration = self.registration.load(Acquire);
        (registration & EPOCH_MASK == epoch.into()).then_some((registration >> 36) as u32)
    }

    /// Whether the settings of `epoch` or its flags are known to leave the site out. Its calls then do not count as dropped.
    pub(crate) fn is_off_in(&self, epoch: u32) -> bool {
        self.registration.load(Relaxed) as u32 == SKIPPED as u32 | epoch
            || self.id(epoch).is_some_and(flags::is_off)
    }

    /// The site's id, taken now if need be. Fails when ids have run out or the recording is over.
    pub(crate) fn register(&self, recorder: &Recorder) -> Option<u32> {
        self.id(recorder.epoch).or_else(|| {
            let (name, place) = (self.name(), (self.file.get(), self.line));
            self.register_as(recorder, name, place, false)
        })
    }

    /// Like [`Self::register`], under any name. A span's rule is for its lifetime, so its polls have none.
    pub(crate) fn register_as(
        &self,
        recorder: &Recorder,
        name: &str,
        (file, line): (&str, u32),
        is_span: bool,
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
        let is_excluded = apply_patterns(ring, id, name, is_span).has(FunctionFlags::EXCLUDED);
        let flags = if is_excluded { SKIPPED } else { 0 };
        let registration =
            u64::from(entry_word(id, false)) << 32 | flags | u64::from(recorder.epoch);
        if self
            .registration
            .compare_exchange(before, registration, Release, Relaxed)
            .is_ok()
            && known.is_none()
        {
            ring.add_name(id, name, file, line);
            // A command that came in between has not seen the name.
            apply_patterns(ring, id, name, is_span);
        }
        self.id(recorder.epoch)
    }

    fn name(&self) -> &'static str {
        let name = (self.name)().get();
        name.strip_suffix("::__fdr")
            .map_or(name, |path| path.trim_end_matches("::{{closure}}"))
    }
}

/// Gives a function the flags that the ring's patterns ask for. Its first call cannot wait for the supervisor, and
/// its name needs no demangling, so this is done here. It neither locks nor allocates.
fn apply_patterns(ring: &Ring, id: u32, name: &str, is_span: bool) -> FunctionFlags {
    let Some(flags) = ring.flags() else {
        return FunctionFlags::default();
    };
    ring.with_steady_settings(|| {
        let mut choice = flags.choice();
        ring.for_each_pattern(|list, text| choice.add(list, pattern::matches(text, name)));
        let chosen =
            FunctionFlags(choice.finish().0 | if is_span { FunctionFlags::SPAN } else { 0 });
        flags.update(id, !FunctionFlags::BUDGET, chosen);
        chosen
    })
}

/// A place in the code that makes spans. It learns its name when its first span begins.
#[repr(transparent)]
pub struct SpanSite(pub(crate) Site);

impl Default for SpanSite {
    fn default() -> Self {
        extern "C" fn unnamed() -> Text {
            Text::new("(span)")
        }
        Self(Site::new(unnamed, "", 0))
    }
}
