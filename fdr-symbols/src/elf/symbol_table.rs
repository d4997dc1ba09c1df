//! Finds the ELF symbol at an address.

use std::borrow::Cow;

use object::read::elf::Sym;
use object::{LittleEndian, Object, ObjectSection, StringTable, elf};

use super::Elf;

/// A binary's functions in the order of their addresses.
pub(super) struct SymbolTable<'a> {
    functions: Vec<Function>,
    strings: StringTable<'a>,
}

/// Its names are offsets into the string table.
struct Function {
    address: u64,
    size: u64,
    name: u32,
    /// The source file, which the table tells for local symbols only.
    file: Option<u32>,
}

impl<'a> SymbolTable<'a> {
    /// Reads the full table or, in a stripped binary, the exported symbols.
    pub(super) fn read(file: &Elf<'a>) -> object::Result<Self> {
        let mut table = file.elf_symbol_table();
        if table.is_empty() {
            table = file.elf_dynamic_symbol_table();
        }
        // In one piece: the table's own accessor would read the file once for each name.
        let strings = if table.is_empty() {
            &[]
        } else {
            file.section_by_index(table.string_section())?.data()?
        };
        let mut functions = Vec::new();
        let mut source = None;
        for symbol in table.iter() {
            let name = symbol.st_name(LittleEndian);
            match symbol.st_type() {
                elf::STT_FILE => source = Some(name),
                elf::STT_FUNC | elf::STT_GNU_IFUNC if !symbol.is_undefined(LittleEndian) => {
                    functions.push(Function {
                        address: symbol.st_value(LittleEndian),
                        size: symbol.st_size(LittleEndian),
                        name,
                        file: source.filter(|_| symbol.is_local()),
                    });
                }
                _ => {}
            }
        }
        // Stable, so that of several names for one function the last wins, as in LLVM.
        functions.sort_by_key(|function| (function.address, function.size));
        Ok(Self {
            functions,
            strings: StringTable::new(strings, 0, strings.len() as u64),
        })
    }

    pub(super) fn name(&self, address: u64) -> Option<Cow<'a, str>> {
        self.string(self.function(address)?.name)
    }

    pub(super) fn name_of_start(&self, address: u64) -> Option<Cow<'a, str>> {
        self.string(
            self.function(address)
                .filter(|it| it.address == address)?
                .name,
        )
    }

    pub(super) fn names(&self) -> impl Iterator<Item = Cow<'a, str>> {
        self.functions.iter().filter_map(|it| self.string(it.name))
    }

    pub(super) fn file(&self, address: u64) -> Option<String> {
        self.string(self.function(address)?.file?).map(Cow::into)
    }

    fn function(&self, address: u64) -> Option<&Function> {
        let after = self.functions.partition_point(|f| f.address <= address);
        let function = self.functions[..after].last()?;
        (address - function.address < function.size.max(1)).then_some(function)
    }

    fn string(&self, offset: u32) -> Option<Cow<'a, str>> {
        let bytes = self.strings.get(offset).ok()?;
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes))
    }
}
