//! A module of this process. All of it is async-signal-safe.

use std::ffi::CStr;

use fdr_elf::Segment;
use fdr_ring::mix;
use fdr_unwind::Image;

/// A loaded module. Its references last only while it is loaded, as it is while its code is on the stack.
#[derive(Clone, Copy)]
pub struct Module {
    pub image: Image<'static>,
    start: usize,
    length: usize,
    /// Differs for another module, or the same at another address.
    pub fingerprint: u64,
    /// Its path as the loader found it. The executable's is empty.
    pub name: &'static CStr,
}

fn hash(sum: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().copied().map(u64::from_le_bytes);
    let last = rest
        .iter()
        .fold(1, |word, &byte| word << 8 | u64::from(byte));
    mix(words.fold(sum, mix), last)
}

impl Module {
    /// Contains no address.
    pub const NONE: Self = Self {
        image: Image::NONE,
        start: 0,
        length: 0,
        fingerprint: 0,
        name: c"",
    };

    /// # Safety
    /// The segments must be loaded at `bias` whenever anything but [`Self::contains`] is used.
    pub unsafe fn new(bias: usize, segments: &'static [Segment], name: &'static CStr) -> Self {
        // SAFETY: the segments are loaded while their contents are used.
        let image = unsafe { Image::new(bias, segments) };
        let mut loaded = image.spans();
        let first = loaded.next().unwrap_or_default();
        let end = loaded.next_back().map_or(first.end, |last| last.end);
        let mut module = Self {
            image,
            start: first.start,
            length: end.saturating_sub(first.start),
            fingerprint: 0,
            name,
        };
        module.fingerprint = module.present_fingerprint();
        module
    }

    /// What the fingerprint would be, going by what is in its place now.
    pub fn present_fingerprint(&self) -> u64 {
        mix(self.file_fingerprint(), self.image.bias() as u64)
    }

    /// The same wherever the module is loaded.
    pub fn file_fingerprint(&self) -> u64 {
        // Without a build id, what unwinding depends on has to do.
        let index = || (self.image.unwind_index()).map(|index| &index[..index.len().min(256)]);
        let content = self.image.build_id().or_else(index).unwrap_or_default();
        hash(
            hash(mix(1, self.length as u64), self.name.to_bytes()),
            content,
        )
    }

    /// The ends of what [`Self::present_fingerprint`] may read.
    pub fn identifying_addresses(&self) -> impl Iterator<Item = usize> {
        let spans = self.image.header_spans();
        spans.flat_map(|span| [span.start, span.end.saturating_sub(1)])
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.length
    }
}
