//! An ELF file whose segments lie in this process's memory, as far apart as their addresses say.

use std::ops::Range;

use fdr_elf::Segment;
use object::NativeEndian as NE;
use object::elf;
use object::read::elf::ProgramHeader;

use crate::index::USUAL_INDEX;

/// A module that the loader has loaded, or a copy that is laid out alike. Its addresses are this process's.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    bias: usize,
    segments: &'a [Segment],
}

impl<'a> Image<'a> {
    /// It has no segments.
    pub const NONE: Self = Self {
        bias: 0,
        segments: &[],
    };

    /// # Safety
    /// Whenever the image's contents are used, each readable `PT_LOAD` segment must be mapped at its address plus `bias`.
    pub const unsafe fn new(bias: usize, segments: &'a [Segment]) -> Self {
        Self { bias, segments }
    }

    /// What is added to each address in the file.
    #[inline(always)]
    pub fn bias(&self) -> usize {
        self.bias
    }

    fn span(&self, segment: &Segment) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr(NE) as usize);
        start..start.saturating_add(segment.p_memsz(NE) as usize)
    }

    fn loaded(&self) -> impl DoubleEndedIterator<Item = &'a Segment> + use<'a> {
        let segments = self.segments.iter();
        segments.filter(|segment| segment.p_type(NE) == elf::PT_LOAD)
    }

    /// Where each loaded segment is.
    pub fn spans(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.loaded().map(|segment| self.span(segment))
    }

    /// Where the notes and the unwind index are.
    pub fn header_spans(&self) -> impl Iterator<Item = Range<usize>> {
        let is_one = |it: &&Segment| [elf::PT_NOTE, elf::PT_GNU_EH_FRAME].contains(&it.p_type(NE));
        self.segments.iter().filter(is_one).map(|it| self.span(it))
    }

    fn segment_at(&self, address: usize) -> Option<&'a Segment> {
        self.loaded()
            .find(|segment| self.span(segment).contains(&address))
    }

    /// Whether `address` is in an executable segment.
    pub fn is_code(&self, address: usize) -> bool {
        self.segment_at(address)
            .is_some_and(|segment| segment.p_flags(NE).contains(elf::PF_X))
    }

    /// The readable segment that holds `address`, and the index of that in it.
    pub(crate) fn bytes_around(&self, address: usize) -> Option<(&'a [u8], usize)> {
        let segment = self.segment_at(address)?;
        let span = self.span(segment);
        let start = std::ptr::with_exposed_provenance(span.start);
        // SAFETY: the image's readable segments are mapped.
        let bytes = || unsafe { std::slice::from_raw_parts(start, span.len()) };
        (segment.p_flags(NE).contains(elf::PF_R)).then(|| (bytes(), address - span.start))
    }

    fn contents(&self, segment: &Segment) -> Option<&'a [u8]> {
        let span = self.span(segment);
        let (bytes, index) = self.bytes_around(span.start)?;
        bytes[index..].get(..span.len())
    }

    /// Its `.eh_frame_hdr`.
    pub fn unwind_index(&self) -> Option<&'a [u8]> {
        let mut segments = self.segments.iter();
        self.contents(segments.find(|segment| segment.p_type(NE) == elf::PT_GNU_EH_FRAME)?)
    }

    /// From the start of `.eh_frame` to the end of its segment.
    pub fn unwind_tables(&self) -> Option<Range<usize>> {
        let [USUAL_INDEX, offset, ..] = self.unwind_index()?.as_chunks().0 else {
            return None;
        };
        let start = (offset.as_ptr().addr()).wrapping_add_signed(i32::from_ne_bytes(*offset) as _);
        Some(start..self.span(self.segment_at(start)?).end)
    }

    /// The segment with the last entry of `.eh_frame` that starts at or before `address`, and that entry's index in it.
    #[cfg_attr(
        not(any(target_arch = "x86_64", target_arch = "aarch64")),
        allow(dead_code)
    )]
    pub(crate) fn unwind_entry(&self, address: usize) -> Option<(&'a [u8], usize)> {
        let index = self.unwind_index()?;
        let absolute = |offset: [u8; 4]| {
            let base = index.as_ptr().addr();
            base.wrapping_add_signed(i32::from_ne_bytes(offset) as isize)
        };
        let [USUAL_INDEX, _, count, rows @ ..] = index.as_chunks().0 else {
            return None;
        };
        let rows = rows
            .as_chunks()
            .0
            .get(..u32::from_ne_bytes(*count) as usize)?;
        let after = rows.partition_point(|&[start, _]| absolute(start) <= address);
        self.bytes_around(absolute(rows.get(after.saturating_sub(1))?[1]))
    }

    /// The GNU build id among its notes.
    pub fn build_id(&self) -> Option<&'a [u8]> {
        fdr_elf::build_id(self.segments, |list| self.contents(list))
    }
}
