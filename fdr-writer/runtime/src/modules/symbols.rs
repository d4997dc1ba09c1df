//! Names the functions of a module.

use std::borrow::Cow;
use std::ffi::CStr;
use std::ops::Range;

use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

use super::file::ModuleFile;

/// A module's functions in the order of their addresses.
pub struct Symbols {
    pub file: ModuleFile,
    functions: Vec<Function>,
    /// Where the names are in the file.
    strings: Range<usize>,
}

/// In this order, the last of several names for one function is the one that `llvm-xray` gives.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Function {
    address: u64,
    size: u64,
    index: u32,
    name: u32,
}

impl Symbols {
    /// Reads the full table or, in a stripped file, the exported symbols.
    pub fn read(file: ModuleFile) -> Self {
        let found = [elf::SHT_SYMTAB, elf::SHT_DYNSYM]
            .into_iter()
            .find_map(|kind| read_table(&file, kind));
        let (functions, strings) = found.unwrap_or_default();
        Self {
            file,
            functions,
            strings,
        }
    }

    /// The raw name of the function at an address in the file, or else the module's name and the address.
    pub fn name(&self, address: u64) -> Cow<'_, str> {
        self.symbol(address)
            .map(CStr::to_string_lossy)
            .unwrap_or_else(|| {
                format!(
                    "{}+{address:#x}",
                    self.file.path.file_name().unwrap_or_default().display()
                )
                .into()
            })
    }

    /// Where the functions start in the file.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.functions.iter().map(|function| function.address)
    }

    fn symbol(&self, address: u64) -> Option<&CStr> {
        let after = self
            .functions
            .partition_point(|function| function.address <= address);
        let function = self.functions[..after]
            .last()
            .filter(|found| address - found.address < found.size.max(1))?;
        let rest = self
            .file
            .bytes()
            .get(self.strings.clone())?
            .get(function.name as usize..)?;
        CStr::from_bytes_until_nul(rest)
            .ok()
            .filter(|name| !name.is_empty())
    }
}

fn read_table(file: &ModuleFile, kind: elf::SectionType) -> Option<(Vec<Function>, Range<usize>)> {
    let sections = file.sections().ok()?;
    let table = sections
        .symbols(LE, file.bytes(), kind)
        .ok()
        .filter(|table| !table.is_empty())?;
    let (start, size) = sections
        .section(table.string_section())
        .ok()?
        .file_range(LE)?;
    let mut functions = Vec::with_capacity(table.len());
    for (symbol, index) in table.iter().zip(0..) {
        if matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
            && !symbol.is_undefined(LE)
        {
            let (address, size, name) =
                (symbol.st_value(LE), symbol.st_size(LE), symbol.st_name(LE));
            functions.push(Function {
                address,
                size,
                index,
                name,
            });
        }
    }
    functions.sort_unstable();
    Some((functions, start as usize..start.checked_add(size)? as usize))
}
