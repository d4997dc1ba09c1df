//! Looks up the function at an address in a file's symbol table.

use std::borrow::Cow;
use std::ffi::CStr;

use object::read::elf::{SectionHeader, Sym};
use object::{NativeEndian as NE, ReadRef, elf};

use crate::file::{Elf, FileHeader, wide};

type RawSymbols<'d, R> = object::read::elf::SymbolTable<'d, FileHeader, R>;

/// A copy of a file's function symbols, for lookup by address.
#[derive(Default)]
pub struct SymbolTable {
    /// Sorted by address and size. Of the aliases of one function, the preferred one is last.
    entries: Vec<Entry>,
    strings: Vec<u8>,
}

/// Its names are offsets into the string table.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub address: u64,
    size: u64,
    name: u32,
    /// 0 if unknown.
    source_file: u32,
}

/// A function in a [`SymbolTable`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function<'a> {
    /// Where it starts.
    pub address: u64,
    /// At least 1.
    pub size: u64,
    /// Its symbol, perhaps mangled.
    pub name: Cow<'a, str>,
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    pub(crate) fn raw_symbols(&self, kind: elf::SectionType) -> Option<RawSymbols<'d, R>> {
        (self.sections.symbols(NE, self.data, kind).ok()).filter(|table| !table.is_empty())
    }

    /// Whether it lacks `.symtab`.
    pub fn is_stripped(&self) -> bool {
        self.raw_symbols(elf::SHT_SYMTAB).is_none()
    }

    /// `.symtab` or, in a stripped file, `.dynsym`.
    pub(crate) fn best_symbols(&self) -> Option<RawSymbols<'d, R>> {
        (self.raw_symbols(elf::SHT_SYMTAB)).or_else(|| self.raw_symbols(elf::SHT_DYNSYM))
    }

    /// The defined functions, in the order of the file.
    pub(crate) fn functions(&self) -> impl Iterator<Item = Entry> {
        let symbols = self.best_symbols().map_or(&[][..], |table| table.symbols());
        let mut source_file = 0;
        symbols.iter().filter_map(move |symbol| {
            if symbol.st_type() == elf::STT_FILE {
                source_file = symbol.st_name(NE);
            }
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            (is_function && !symbol.is_undefined(NE)).then(|| Entry {
                address: wide(symbol.st_value(NE)),
                size: wide(symbol.st_size(NE)).max(1),
                name: symbol.st_name(NE),
                source_file: if symbol.is_local() { source_file } else { 0 },
            })
        })
    }

    /// The whole string table, so that a file that is not mapped is read once and not for each name.
    pub(crate) fn strings(&self, table: &RawSymbols<'d, R>) -> &'d [u8] {
        let section = self.sections.section(table.string_section());
        (section.and_then(|section| section.data(NE, self.data))).unwrap_or_default()
    }

    /// The file's functions. Of several aliases, the last without a leading underscore wins, or else the last: so
    /// `malloc` is preferred to `__libc_malloc`.
    pub fn symbols(&self) -> SymbolTable {
        let mut table = self.symbols_as_llvm();
        let SymbolTable { entries, strings } = &mut table;
        for aliases in entries.chunk_by_mut(|a, b| (a.address, a.size) == (b.address, b.size)) {
            let is_plain = |it: &Entry| strings.get(it.name as usize) != Some(&b'_');
            if let Some(preferred) = aliases.iter().rposition(is_plain) {
                aliases.swap(preferred, aliases.len() - 1);
            }
        }
        table
    }

    /// [`Self::symbols`] for output that must equal `llvm-xray`'s, where the last alias always wins.
    pub fn symbols_as_llvm(&self) -> SymbolTable {
        let strings = self.best_symbols().map_or(&[][..], |it| self.strings(&it));
        let mut table = SymbolTable {
            entries: self.functions().collect(),
            strings: strings.into(),
        };
        table.sort();
        table
    }
}

pub(crate) fn string_at(strings: &[u8], offset: u32) -> Option<&[u8]> {
    let name = CStr::from_bytes_until_nul(strings.get(offset as usize..)?).ok()?;
    Some(name.to_bytes()).filter(|name| !name.is_empty())
}

impl SymbolTable {
    /// The sort is stable, so aliases keep their order.
    fn sort(&mut self) {
        self.entries.sort_by_key(|it| (it.address, it.size));
    }

    /// Adds the functions of `other`, whose names win where both have one.
    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
        let shift = u32::try_from(self.strings.len()).unwrap_or(u32::MAX);
        let shifted = other.entries.into_iter().filter_map(|it| {
            Some(Entry {
                name: it.name.checked_add(shift)?,
                source_file: it.source_file.checked_add(shift)?,
                ..it
            })
        });
        self.entries.extend(shifted);
        self.strings.extend(other.strings);
        self.sort();
        self
    }

    /// The function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let entry = self.entry_at(address)?;
        Some(Function {
            address: entry.address,
            size: entry.size,
            name: self.string(entry.name)?,
        })
    }

    /// The source file of the function that holds `address`. A table has that only for local symbols.
    pub fn source_file_at(&self, address: u64) -> Option<Cow<'_, str>> {
        self.string(self.entry_at(address)?.source_file)
    }

    /// Every function's symbol, aliases included.
    pub fn names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.entries.iter().filter_map(|it| self.string(it.name))
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.strings.len() + size_of_val(&self.entries[..])
    }

    fn entry_at(&self, address: u64) -> Option<&Entry> {
        let after = self.entries.partition_point(|it| it.address <= address);
        (self.entries[..after].last()).filter(|it| address - it.address < it.size)
    }

    fn string(&self, offset: u32) -> Option<Cow<'_, str>> {
        string_at(&self.strings, offset).map(String::from_utf8_lossy)
    }
}
