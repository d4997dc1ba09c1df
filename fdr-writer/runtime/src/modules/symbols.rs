//! Names the functions of a module.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;

use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

use super::file::ModuleFile;
use crate::arch;

/// A module's functions in the order of their addresses.
pub struct Symbols {
    pub file: ModuleFile,
    functions: Vec<Function>,
    /// Where the names are in the file.
    strings: Range<usize>,
    /// The function after the one that was last asked for.
    next: Cell<usize>,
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
            next: Cell::new(0),
        }
    }

    /// The raw name of the function at an address in the file, or else the module's name and the address.
    pub fn name(&self, address: u64) -> Cow<'_, str> {
        self.symbol(address)
            .map(|name| {
                name.to_str()
                    .map_or_else(|_| name.to_string_lossy(), Cow::from)
            })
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
        let is_before = |function: &Function| function.address <= address;
        // Functions are mostly asked for in order, but their names lie all over the table.
        let after = match self.functions.get(self.next.get()..) {
            Some([this, next, ..]) if is_before(this) && !is_before(next) => self.next.get() + 1,
            _ => self.functions.partition_point(is_before),
        };
        self.next.set(after);
        let strings = self.file.bytes().get(self.strings.clone())?;
        if let Some(soon) = self.functions.get(after + 4) {
            [0, 64].iter().for_each(|line| {
                arch::prefetch(strings.as_ptr().wrapping_add(soon.name as usize + line))
            });
        }
        let function = self.functions[..after]
            .last()
            .filter(|found| address - found.address < found.size.max(1))?;
        CStr::from_bytes_until_nul(strings.get(function.name as usize..)?)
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
