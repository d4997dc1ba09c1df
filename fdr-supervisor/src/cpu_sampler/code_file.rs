//! The files of code that the programs map, and the rules for their frames.
//!
//! A file is opened as soon as it is mapped, since it may be deleted or replaced later. The parts that unwinding
//! needs are copied when they are first needed: a mapping would fault if the file were cut short.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::time::Duration;

use fdr_elf::{FileHeader, Segment, Stamp};
use fdr_ring::{Labels, Ring, os};
use fdr_unwind::{Image, Rule};
use memmap2::{MmapOptions, MmapRaw};
use object::read::elf::{FileHeader as _, ProgramHeader};
use object::{NativeEndian as NE, elf};

use super::code_source::Source;
use super::records::Map;
use crate::VDSO;
use crate::names::{Names, before_deletion};

/// Room for the file's header and its program headers.
const HEADER_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 16 << 10;
/// How far from an address the search for its rule looks at code.
const CODE_REACH: usize = 64;
const MAX_RULES: usize = 1 << 17;

/// The files that some process has mapped, by device and inode.
pub struct CodeFiles {
    names: Option<&'static Names<'static>>,
    known: HashMap<((u32, u32), u64), Weak<CodeFile>>,
    /// Each file that stays open has a clone.
    open: Rc<()>,
}

impl CodeFiles {
    /// `names` keeps each file open that gets a label.
    pub fn new(names: Option<&'static Names<'static>>) -> Self {
        Self {
            names,
            known: HashMap::new(),
            open: Rc::default(),
        }
    }

    /// The ELF file that `pid` mapped `age` ago, if it can still be had.
    pub fn find(&mut self, pid: u32, map: &Map, age: Duration) -> Option<Rc<CodeFile>> {
        let key = (map.device, map.inode);
        if map.inode == 0 && map.path != VDSO.to_bytes() {
            return None;
        }
        // While a file is mapped, no other gets its inode. But it may be written anew between two processes.
        let known = self.known.get(&key).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|file| file.source.is_unchanged()) {
            return Some(known);
        }
        let source = match map.inode {
            0 => Source::Memory(crate::names::own_vdso()?),
            _ => Source::open(pid, map, age, &self.open)?,
        };
        let file = Rc::new(CodeFile::new(source, &map.path, self.names)?);
        if self.known.len() == self.known.capacity() {
            self.known.retain(|_, file| file.strong_count() > 0);
        }
        self.known.insert(key, Rc::downgrade(&file));
        Some(file)
    }
}

pub struct CodeFile {
    names: Option<&'static Names<'static>>,
    source: Source,
    path: Vec<u8>,
    /// Each ends where its bytes in the file do.
    segments: Vec<Segment>,
    /// The addresses of tables that have no index, and the address after all segments where the copy gets one.
    unindexed: Option<(Range<usize>, usize)>,
    copy: OnceCell<Option<RefCell<Layout>>>,
    label: OnceCell<u16>,
}

/// The segments, as far apart as their addresses say. Only some chunks have been filled.
struct Layout {
    memory: MmapRaw,
    /// The address in the file at which the memory begins.
    first: usize,
    filled: HashSet<usize>,
    rules: HashMap<(usize, bool), Rule>,
}

impl Layout {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is private and writable. Every `Image` of it borrows the `Layout`, so `&mut self` is
        // exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr(), self.memory.len()) }
    }
}

fn addresses(segment: &Segment) -> Range<usize> {
    let start = segment.p_vaddr(NE) as usize;
    start..start.saturating_add(segment.p_filesz(NE) as usize)
}

/// Adds the segments of an index, if the file has tables and none.
fn make_room_for_index(
    source: &Source,
    segments: &mut Vec<Segment>,
) -> Option<(Range<usize>, usize)> {
    if segments
        .iter()
        .any(|it| it.p_type(NE) == elf::PT_GNU_EH_FRAME)
    {
        return None;
    }
    let tables = source.section(".eh_frame")?;
    let tables = tables.start as usize..tables.end as usize;
    let holds_them = |it: &&Segment| {
        it.p_type(NE) == elf::PT_LOAD
            && addresses(it).start <= tables.start
            && tables.end <= addresses(it).end
    };
    let mut index = *segments.iter().find(holds_them)?;
    // In a chunk of its own, which is not read from the file.
    let place = (segments.iter().map(|it| addresses(it).end).max()?).checked_add(CHUNK_BYTES)?;
    index.p_vaddr.set(NE, place as _);
    index.p_filesz.set(NE, tables.len().checked_add(12)? as _);
    index.p_memsz = index.p_filesz;
    index.p_flags.set(NE, elf::PF_R);
    segments.push(index);
    index.p_type.set(NE, elf::PT_GNU_EH_FRAME);
    segments.push(index);
    Some((tables, place))
}

impl CodeFile {
    fn new(source: Source, path: &[u8], names: Option<&'static Names<'static>>) -> Option<Self> {
        let mut head = vec![0; HEADER_BYTES.min(source.length())];
        source.read(0, &mut head)?;
        let header = FileHeader::parse(&*head).ok()?;
        let mut segments = header.program_headers(NE, &*head).ok()?.to_vec();
        (segments.iter_mut()).for_each(|segment| segment.p_memsz = segment.p_filesz);
        Some(Self {
            unindexed: make_room_for_index(&source, &mut segments),
            source,
            names,
            path: before_deletion(path).into(),
            segments,
            copy: OnceCell::new(),
            label: OnceCell::new(),
        })
    }

    fn loaded(&self) -> impl Iterator<Item = &Segment> {
        (self.segments.iter()).filter(|segment| segment.p_type(NE) == elf::PT_LOAD)
    }

    /// What the loader has added to the file's addresses, going by a mapping of its code.
    pub fn bias(&self, map: &Map) -> Option<usize> {
        let mapped = map.offset..map.offset.saturating_add(map.end - map.start);
        let is_in_it = |segment: &&Segment| {
            let (start, length) = segment.file_range(NE);
            segment.p_flags(NE).contains(elf::PF_X)
                && start < mapped.end
                && mapped.start < start.saturating_add(length)
        };
        let segment = self.loaded().find(is_in_it)?;
        let place = (map.start.wrapping_sub(map.offset)).wrapping_add(segment.file_range(NE).0);
        Some((place as usize).wrapping_sub(addresses(segment).start))
    }

    /// The id of its label in the ring, or 0.
    pub fn label(&self, ring: &Ring) -> u16 {
        let add = || {
            let copy = self.copy()?.borrow();
            let build_id = self.image(&copy).build_id().unwrap_or_default();
            let stamp = match &self.source {
                Source::File { status, .. } if build_id.is_empty() => Some(Stamp::of(status)),
                _ => None,
            };
            let stamp = stamp.as_ref().map_or(&[][..], Stamp::as_bytes);
            self.source.with_file(|file| self.names?.keep_open(file));
            ring.label(Labels::Code, &[&self.path, build_id, stamp])
        };
        *self.label.get_or_init(|| add().unwrap_or(0))
    }

    /// The rule at an `address` in the file.
    pub fn rule(&self, address: usize, is_return: bool) -> Option<Rule> {
        let copy = &mut *self.copy()?.borrow_mut();
        if let Some(&rule) = copy.rules.get(&(address, is_return)) {
            return Some(rule);
        }
        let pc = address.wrapping_add(self.image(copy).bias());
        self.fill(
            copy,
            pc.saturating_sub(CODE_REACH)..pc.saturating_add(CODE_REACH),
        )?;
        let rule = Rule::find(&self.image(copy), pc, is_return)?;
        if copy.rules.len() >= MAX_RULES {
            copy.rules.clear();
        }
        copy.rules.insert((address, is_return), rule);
        Some(rule)
    }

    fn image<'a>(&'a self, copy: &'a Layout) -> Image<'a> {
        let bias = (copy.memory.as_ptr().expose_provenance()).wrapping_sub(copy.first);
        // SAFETY: the memory spans all loaded segments, and cannot be filled while it is borrowed.
        unsafe { Image::new(bias, &self.segments) }
    }

    fn copy(&self) -> Option<&RefCell<Layout>> {
        let make = || {
            let first = self.loaded().map(|it| addresses(it).start).min()?;
            let first = first - first % os::page_size();
            let end = self.loaded().map(|it| addresses(it).end).max()?;
            let mut options = MmapOptions::new();
            let mut copy = Layout {
                memory: options
                    .len(end - first)
                    .no_reserve_swap()
                    .map_anon()
                    .ok()?
                    .into(),
                first,
                filled: HashSet::new(),
                rules: HashMap::new(),
            };
            self.add_index(&mut copy)?;
            let headers: Vec<_> = self.image(&copy).header_spans().collect();
            (headers.into_iter()).try_for_each(|span| self.fill(&mut copy, span))?;
            let tables = self.image(&copy).unwind_tables().unwrap_or_default();
            self.fill(&mut copy, tables)?;
            Some(RefCell::new(copy))
        };
        self.copy.get_or_init(make).as_ref()
    }

    fn add_index(&self, copy: &mut Layout) -> Option<()> {
        let Some((tables, place)) = &self.unindexed else {
            return Some(());
        };
        let bias = self.image(copy).bias();
        self.fill(
            copy,
            tables.start.wrapping_add(bias)..tables.end.wrapping_add(bias),
        )?;
        let (start, place) = (tables.start - copy.first, place - copy.first);
        let index = fdr_unwind::build_index(&copy.bytes()[start..][..tables.len()], place - start);
        copy.bytes()
            .get_mut(place..)?
            .get_mut(..index.len())?
            .copy_from_slice(&index);
        let chunks = place - place % CHUNK_BYTES..copy.memory.len();
        copy.filled.extend(chunks.step_by(CHUNK_BYTES));
        Some(())
    }

    /// Reads what belongs at these addresses of the copy.
    fn fill(&self, copy: &mut Layout, wanted: Range<usize>) -> Option<()> {
        let (base, length) = (copy.memory.as_mut_ptr(), copy.memory.len());
        let [start, end] =
            [wanted.start, wanted.end].map(|it| it.saturating_sub(base.addr()).min(length));
        for chunk in (start - start % CHUNK_BYTES..end).step_by(CHUNK_BYTES) {
            if copy.filled.contains(&chunk) {
                continue;
            }
            for segment in self.loaded() {
                let span = addresses(segment);
                let (from, to) = (span.start - copy.first, span.end - copy.first);
                let part = from.max(chunk)..to.min(chunk + CHUNK_BYTES);
                if !part.is_empty() {
                    let offset = (segment.p_offset(NE) as usize).checked_add(part.start - from)?;
                    self.source.read(offset, &mut copy.bytes()[part])?;
                }
            }
            copy.filled.insert(chunk);
        }
        Some(())
    }
}
