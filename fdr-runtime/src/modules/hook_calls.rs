//! Finds whether a module calls the hooks of `-finstrument-functions`.

use fdr_patch::Cpu;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{Sym, SymbolTable};

use crate::hooks;
use crate::loader::Image;
use crate::module_file::ModuleFile;

const HOOK: &[u8] = b"__cyg_profile_func_enter";

fn dynamic_symbols(file: &ModuleFile) -> Option<SymbolTable<'_, FileHeader64<LE>>> {
    file.sections()
        .ok()?
        .symbols(LE, file.bytes(), elf::SHT_DYNSYM)
        .ok()
}

pub fn calls_hooks(image: &Image, file: &ModuleFile) -> bool {
    let symbol = dynamic_symbols(file).and_then(|table| {
        let mut symbols = table
            .iter()
            .filter(|symbol| image.is_executable || symbol.is_undefined(LE));
        symbols.find(|symbol| table.symbol_name(LE, symbol) == Ok(HOOK))
    });
    // An executable that is linked with our archive has the hooks, whether it calls them or not.
    match symbol {
        Some(symbol) if symbol.is_undefined(LE) => true,
        Some(symbol) => has_call(image, image.bias.wrapping_add(symbol.st_value(LE) as usize)),
        None => {
            image.is_executable
                && has_call(image, hooks::__cyg_profile_func_enter as *const () as usize)
        }
    }
}

/// Whether the module holds `target`, and its code has a direct call of it.
fn has_call(image: &Image, target: usize) -> bool {
    let mut code = image
        .segments_of(libc::PT_LOAD)
        .filter(|segment| segment.access & libc::PROT_EXEC != 0);
    image.extent().contains(&target)
        && code.any(|segment| {
            let start = segment.bytes.start;
            let bytes = image.constant(
                start.wrapping_sub(image.bias) as u64,
                segment.bytes.len() as u64,
            );
            Cpu::NATIVE.is_some_and(|cpu| {
                cpu.has_call(bytes.unwrap_or_default(), start as u64, target as u64)
            })
        })
}
