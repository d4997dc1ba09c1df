//! The functions in a file's symbol table.

use std::borrow::Cow;
use std::ffi::CStr;

use object::read::elf::{SectionHeader, Sym, SymbolTable};
use object::{NativeEndian as NE, ReadRef, elf};

use crate::{Elf, FileHeader, wide};

/// A copy of a file's functions, in the order of their addresses.
#[derive(Default)]
pub struct Symbols {
    /// Of several at one address, the last is the best.
    functions: Vec<Function>,
    strings: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub address: u64,
    size: u64,
    name: u32,
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    pub(crate) fn symbol_table(
        &self,
        kind: elf::SectionType,
    ) -> Option<SymbolTable<'d, FileHeader, R>> {
        (self.sections.symbols(NE, self.data, kind).ok()).filter(|table| !table.is_empty())
    }

    pub fn is_stripped(&self) -> bool {
        self.symbol_table(elf::SHT_SYMTAB).is_none()
    }

    /// The full table or, in a stripped file, the exported symbols.
    pub(crate) fn best_table(&self) -> Option<SymbolTable<'d, FileHeader, R>> {
        (self.symbol_table(elf::SHT_SYMTAB)).or_else(|| self.symbol_table(elf::SHT_DYNSYM))
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = Function> {
        let symbols = self.best_table().map_or(&[][..], |table| table.symbols());
        symbols.iter().filter_map(|symbol| {
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            (is_function && !symbol.is_undefined(NE)).then(|| Function {
                address: wide(symbol.st_value(NE)),
                size: wide(symbol.st_size(NE)).max(1),
                name: symbol.st_name(NE),
            })
        })
    }

    /// All of a table's names in one piece, which a file that is not mapped gives in one read.
    pub(crate) fn strings(&self, table: &SymbolTable<'d, FileHeader, R>) -> &'d [u8] {
        let section = self.sections.section(table.string_section());
        (section.and_then(|section| section.data(NE, self.data))).unwrap_or_default()
    }

    pub fn symbols(&self) -> Symbols {
        let strings = self.best_table().map_or(&[][..], |it| self.strings(&it));
        let mut functions: Vec<_> = self.functions().collect();
        functions.sort_by_key(|it| (it.address, it.size));
        // `malloc` is a better name than `__libc_malloc`. Among equals the last wins, as in `llvm-xray`.
        for aliases in functions.chunk_by_mut(|a, b| (a.address, a.size) == (b.address, b.size)) {
            aliases.sort_by_key(|it| strings.get(it.name as usize) != Some(&b'_'));
        }
        Symbols {
            functions,
            strings: strings.into(),
        }
    }
}

pub(crate) fn string_at(strings: &[u8], offset: u32) -> Option<&[u8]> {
    let name = CStr::from_bytes_until_nul(strings.get(offset as usize..)?).ok()?;
    Some(name.to_bytes()).filter(|name| !name.is_empty())
}

impl Symbols {
    /// Adds the functions of `other`, whose names win where both have one.
    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
        let shift = u32::try_from(self.strings.len()).unwrap_or(u32::MAX);
        let shifted = other.functions.into_iter().filter_map(|it| {
            let name = it.name.checked_add(shift)?;
            Some(Function { name, ..it })
        });
        self.functions.extend(shifted);
        self.functions.sort_by_key(|it| (it.address, it.size));
        self.strings.extend(other.strings);
        self
    }

    /// The start, the size and the raw name of the function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<(u64, u64, Cow<'_, str>)> {
        let after = self.functions.partition_point(|it| it.address <= address);
        let found = (self.functions[..after].last()).filter(|it| address - it.address < it.size)?;
        let name = String::from_utf8_lossy(string_at(&self.strings, found.name)?);
        Some((found.address, found.size, name))
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.strings.len() + size_of_val(&self.functions[..])
    }
}
