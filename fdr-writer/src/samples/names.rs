//! Names the code that a ring's samples refer to, from the symbols in its files.

use std::collections::HashMap;
use std::ffi::{CString, OsStr};
use std::fs::OpenOptions;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;

use fdr_format::extension::Frame;
use object::read::elf::{FileHeader as _, ProgramHeader, Sym};
use object::{NativeEndian as NE, ReadCache, ReadRef, elf};

use super::image::{self, FileHeader, VDSO};
use crate::ring::{Labels, MAX_TEXT_BYTES, Ring};

/// A file of code that samples refer to.
pub struct CodeFile {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    /// Empty if the file is gone, or is another by now.
    symbols: Symbols,
}

#[derive(Default)]
struct Symbols {
    /// In the order of their addresses. Of several at one, the last is the best.
    functions: Vec<(Range<u64>, u32)>,
    strings: Vec<u8>,
}

/// The function that holds a frame.
pub struct Function<'a> {
    pub start: Frame,
    pub size: u64,
    /// As the symbol table has it.
    pub name: &'a [u8],
}

/// Reads each file when it is first asked about.
pub struct CodeNames<'a> {
    ring: Ring<'a>,
    files: HashMap<u16, Option<CodeFile>>,
}

impl<'a> CodeNames<'a> {
    pub fn new(ring: Ring<'a>) -> Self {
        Self {
            ring,
            files: HashMap::new(),
        }
    }

    pub fn file(&mut self, module: u16) -> Option<&CodeFile> {
        let read = || {
            let [path, build_id, stamp] = self.ring.label_texts(Labels::Code, module)?;
            Some(CodeFile {
                symbols: find_symbols(&path, &build_id, &stamp).unwrap_or_default(),
                path,
                build_id,
            })
        };
        self.files.entry(module).or_insert_with(read).as_ref()
    }

    pub fn function(&mut self, frame: Frame) -> Option<Function<'_>> {
        let Symbols { functions, strings } = &self.file(frame.module())?.symbols;
        let after = functions.partition_point(|(range, _)| range.start <= frame.address());
        let (range, name) = functions[..after].last()?;
        let name = strings
            .get(*name as usize..)?
            .split(|&byte| byte == 0)
            .next()?;
        (range.contains(&frame.address()) && !name.is_empty()).then(|| Function {
            start: Frame::new(frame.module(), range.start),
            size: range.end - range.start,
            name: &name[..name.len().min(MAX_TEXT_BYTES)],
        })
    }
}

fn find_symbols(path: &[u8], build_id: &[u8], stamp: &[u8]) -> Option<Symbols> {
    if path == VDSO.to_bytes() {
        return read_symbols(own_vdso()?, build_id);
    }
    let read = |path: &[u8]| {
        let is_unchanged =
            || Some(image::stamp(&CString::new(path).ok()?)?.as_flattened() == stamp);
        if build_id.is_empty() && is_unchanged() != Some(true) {
            return None;
        }
        // Whatever has the path now may be a pipe or a terminal.
        let mut options = OpenOptions::new();
        options
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = options.open(OsStr::from_bytes(path)).ok()?;
        file.metadata().ok().filter(|found| found.is_file())?;
        read_symbols(&ReadCache::new(file), build_id)
    };
    // The link leads even to an executable that has been replaced.
    read(path).or_else(|| read(b"/proc/self/exe"))
}

/// The kernel maps the whole file, whose section headers come last.
fn own_vdso() -> Option<&'static [u8]> {
    // SAFETY: the auxiliary vector gives null or the file's header, and the file is never unmapped.
    unsafe {
        let start = libc::getauxval(libc::AT_SYSINFO_EHDR) as *const FileHeader;
        let header = start.as_ref()?;
        let table = usize::from(header.e_shnum(NE)) * usize::from(header.e_shentsize(NE));
        Some(std::slice::from_raw_parts(
            start.cast(),
            header.e_shoff(NE) as usize + table,
        ))
    }
}

/// Reads the full table or, in a stripped file, the exported symbols.
fn read_symbols<'d>(file: impl ReadRef<'d>, build_id: &[u8]) -> Option<Symbols> {
    let header = FileHeader::parse(file).ok()?;
    let segments = header.program_headers(NE, file).ok()?;
    if image::build_id(segments, |it| it.data(NE, file).ok()).unwrap_or_default() != build_id {
        return None;
    }
    let sections = header.sections(NE, file).ok()?;
    let mut tables = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter();
    let table = tables.find_map(|kind| {
        sections
            .symbols(NE, file, kind)
            .ok()
            .filter(|it| !it.is_empty())
    })?;
    let strings = sections.section(table.string_section()).ok()?;
    let strings = object::read::elf::SectionHeader::data(strings, NE, file)
        .ok()?
        .to_vec();
    let mut functions = Vec::new();
    for symbol in table.iter() {
        if matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
            && !symbol.is_undefined(NE)
        {
            let [start, size] = [symbol.st_value(NE), symbol.st_size(NE)].map(Into::<u64>::into);
            functions.push((start..start.saturating_add(size.max(1)), symbol.st_name(NE)));
        }
    }
    // `malloc` is a better name than `__libc_malloc`.
    let is_public = |name: u32| strings.get(name as usize) != Some(&b'_');
    functions.sort_by_key(|(range, name)| (range.start, range.end, is_public(*name)));
    Some(Symbols { functions, strings })
}
