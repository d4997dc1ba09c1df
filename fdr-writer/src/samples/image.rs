//! A module as it lies in memory, and its label in the ring. All of it is async-signal-safe.

use std::ffi::CStr;
use std::io::Write;
use std::mem::zeroed;

use object::NativeEndian as NE;
use object::elf;
use object::read::elf::{NoteIterator, ProgramHeader};

use super::memo;
use crate::recorder::Recorder;
use crate::side_stack;
use fdr_ring::{Labels, MAX_TEXT_BYTES, mix};

#[cfg(target_pointer_width = "64")]
pub type FileHeader = elf::FileHeader64<NE>;
#[cfg(not(target_pointer_width = "64"))]
pub type FileHeader = elf::FileHeader32<NE>;
pub type Segment = <FileHeader as object::read::elf::FileHeader>::ProgramHeader;

/// What stands for the path of the kernel's module, which has no file.
pub const VDSO: &CStr = c"[vdso]";

/// A loaded module. Its references last only while it is loaded, as it is while its code is on the stack.
#[derive(Clone, Copy)]
pub struct Image {
    pub start: usize,
    length: usize,
    /// What the loader adds to each address in the file.
    pub bias: usize,
    /// Differs for another module, or the same at another address.
    pub fingerprint: u64,
    segments: &'static [Segment],
    /// Its path as the loader found it. The executable's is empty.
    name: &'static CStr,
}

fn span(segment: &Segment, bias: usize) -> std::ops::Range<usize> {
    let start = bias.wrapping_add(segment.p_vaddr(NE) as usize);
    start..start.saturating_add(segment.p_memsz(NE) as usize)
}

fn hash(sum: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().copied().map(u64::from_le_bytes);
    let last = rest
        .iter()
        .fold(1, |word, &byte| word << 8 | u64::from(byte));
    mix(words.fold(sum, mix), last)
}

impl Image {
    /// Contains no address.
    pub const NONE: Self = Self {
        start: 0,
        length: 0,
        bias: 0,
        fingerprint: 0,
        segments: &[],
        name: c"",
    };

    /// # Safety
    /// The segments must be loaded at `bias` whenever anything but [`Self::contains`] is used.
    pub unsafe fn new(bias: usize, segments: &'static [Segment], name: &'static CStr) -> Self {
        let mut image = Self {
            bias,
            segments,
            name,
            ..Self::NONE
        };
        let mut loaded = image.loaded().map(|segment| span(segment, bias));
        let first = loaded.next().unwrap_or_default();
        let end = loaded.next_back().map_or(first.end, |last| last.end);
        (image.start, image.length) = (first.start, end.saturating_sub(first.start));
        image.fingerprint = image.present_fingerprint();
        image
    }

    /// What the fingerprint would be, going by what is in its place now.
    pub fn present_fingerprint(&self) -> u64 {
        // Without a build id, what unwinding depends on has to do.
        let index = || {
            self.unwind_index()
                .map(|index| &index[..index.len().min(256)])
        };
        let content = self.build_id().or_else(index).unwrap_or_default();
        let place = mix(mix(1, self.bias as u64), self.length as u64);
        hash(hash(place, self.name.to_bytes()), content)
    }

    /// The ends of what [`Self::present_fingerprint`] may read.
    pub fn identifying_addresses(&self) -> impl Iterator<Item = usize> {
        let is_read = |it: &&Segment| [elf::PT_NOTE, elf::PT_GNU_EH_FRAME].contains(&it.p_type(NE));
        let spans = self
            .segments
            .iter()
            .filter(is_read)
            .map(|it| span(it, self.bias));
        spans.flat_map(|span| [span.start, span.end.saturating_sub(1)])
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    fn loaded(&self) -> impl DoubleEndedIterator<Item = &'static Segment> + use<> {
        let segments = self.segments.iter();
        segments.filter(|segment| segment.p_type(NE) == elf::PT_LOAD)
    }

    fn segment_at(&self, address: usize) -> Option<&'static Segment> {
        self.loaded()
            .find(|segment| span(segment, self.bias).contains(&address))
    }

    #[cfg_attr(
        not(any(target_arch = "x86_64", target_arch = "aarch64")),
        allow(dead_code)
    )]
    pub fn is_code(&self, address: usize) -> bool {
        self.segment_at(address)
            .is_some_and(|segment| segment.p_flags(NE).contains(elf::PF_X))
    }

    /// The readable segment that holds `address`, and the index of that in it.
    pub fn bytes_around(&self, address: usize) -> Option<(&'static [u8], usize)> {
        let segment = self.segment_at(address)?;
        let span = span(segment, self.bias);
        let start = std::ptr::with_exposed_provenance(span.start);
        // SAFETY: the segment is loaded and readable.
        let bytes = || unsafe { std::slice::from_raw_parts(start, span.len()) };
        (segment.p_flags(NE).contains(elf::PF_R)).then(|| (bytes(), address - span.start))
    }

    fn contents(&self, segment: &Segment) -> Option<&'static [u8]> {
        let span = span(segment, self.bias);
        let (bytes, index) = self.bytes_around(span.start)?;
        bytes[index..].get(..span.len())
    }

    /// Its `.eh_frame_hdr`.
    fn unwind_index(&self) -> Option<&'static [u8]> {
        let mut segments = self.segments.iter();
        self.contents(segments.find(|segment| segment.p_type(NE) == elf::PT_GNU_EH_FRAME)?)
    }

    /// The segment with the last entry of `.eh_frame` that starts at or before `address`, and that entry's index in it.
    #[cfg_attr(
        not(any(target_arch = "x86_64", target_arch = "aarch64")),
        allow(dead_code)
    )]
    pub fn unwind_entry(&self, address: usize) -> Option<(&'static [u8], usize)> {
        /// The start of the `.eh_frame_hdr` that linkers write: version 1, and numbers of four bytes.
        const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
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

    fn build_id(&self) -> Option<&'static [u8]> {
        build_id(self.segments, |segment| self.contents(segment))
    }

    /// The id of its label in the recorder's ring, or 0.
    #[inline(always)]
    pub fn id_in(&self, recorder: &Recorder) -> u16 {
        let add = || side_stack::undisturbed(|| self.add_label(recorder));
        memo::label_id(recorder, self.fingerprint, add)
    }

    #[cold]
    #[inline(never)]
    fn add_label(&self, recorder: &Recorder) -> Option<u16> {
        let mut buffer = [0; MAX_TEXT_BYTES];
        let path = self.path(&mut buffer);
        let build_id = self.build_id().unwrap_or_default();
        let stamp = build_id.is_empty().then(|| stamp(path)).flatten();
        let stamp = stamp.as_ref().map_or(&[][..], |stamp| stamp.as_flattened());
        let texts = [path.to_bytes(), build_id, stamp];
        recorder.ring_with_samples().label(Labels::Code, &texts)
    }

    /// Absolute, unless `/proc` is missing. The program may have changed its directory since the loading.
    fn path<'a>(&self, buffer: &'a mut [u8; MAX_TEXT_BYTES]) -> &'a CStr {
        if self.name == VDSO || self.name.to_bytes().starts_with(b"/") {
            return self.name;
        }
        let first = self.loaded().next().map(|first| span(first, self.bias));
        let (first, mut link) = (first.unwrap_or_default(), [0; 64]);
        // SAFETY: getauxval only reads the auxiliary vector.
        let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        let (start, end) = (first.start & !(page - 1), first.end.next_multiple_of(page));
        let _ = write!(&mut link[..], "/proc/self/map_files/{start:x}-{end:x}");
        let mut read = |link: &CStr| {
            // SAFETY: the link is terminated, and the call leaves the buffer's last zero alone.
            unsafe {
                libc::readlink(link.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len() - 1) > 0
            }
        };
        if CStr::from_bytes_until_nul(&link).is_ok_and(&mut read)
            || self.name.is_empty() && read(c"/proc/self/exe")
        {
            CStr::from_bytes_until_nul(buffer).unwrap_or(self.name)
        } else {
            self.name
        }
    }
}

/// The GNU build id among the notes of `segments`.
pub fn build_id<'a>(
    segments: &[Segment],
    contents: impl Fn(&Segment) -> Option<&'a [u8]>,
) -> Option<&'a [u8]> {
    let lists = segments.iter().filter(|it| it.p_type(NE) == elf::PT_NOTE);
    lists
        .filter_map(|list| {
            NoteIterator::<FileHeader>::new(NE, list.p_align(NE), contents(list)?).ok()
        })
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| note.n_type(NE) == elf::NT_GNU_BUILD_ID && note.name() == elf::ELF_NOTE_GNU)
        .map(|note| note.desc())
}

/// Tells a file without a build id from its successors: its size, and its time of modification.
pub fn stamp(path: &CStr) -> Option<[[u8; 8]; 3]> {
    // SAFETY: zeros are a valid stat, the path is terminated, and the call writes only `status`.
    let status = unsafe {
        let mut status: libc::stat64 = zeroed();
        (libc::stat64(path.as_ptr(), &mut status) == 0).then_some(status)
    }?;
    let fields = [
        status.st_size,
        status.st_mtime as _,
        status.st_mtime_nsec as _,
    ];
    Some(fields.map(i64::to_le_bytes))
}
