//! The addresses that a module may pass to the hooks of `-finstrument-functions`.

use std::collections::BTreeMap;

use object::read::elf::{FileHeader, ProgramHeader, Rela, Sym};
use object::{NativeEndian as NE, ReadRef, SymbolIndex, elf};

use crate::file::{Elf, wide};
use crate::symbols::string_at;

/// Imports of the C start-up code. Every module has them, and none passes them to a hook.
const START_UP: [&[u8]; 3] = [b"__cxa_finalize", b"__gmon_start__", b"__libc_start_main"];

const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();

/// A module's functions, in the order of their ids. One more id, the last, stands for all others.
pub struct HookedFunctions<'d> {
    /// The addresses of the functions that it defines.
    pub own: Vec<u64>,
    /// The GOT entry and the raw name of each function whose address it takes through the GOT. The entry may point
    /// to another module's copy of a function that it defines, or to a PLT stub in the executable.
    pub imported: Vec<(u64, &'d [u8])>,
    /// The address and the raw name of each PLT stub that stands for a function, which is an ifunc, or an import of
    /// an executable that is not PIE.
    pub stubs: Vec<(u64, &'d [u8])>,
    /// The functions that have no id here, since they are recorded through their sleds.
    pub with_sleds: Vec<u64>,
}

impl HookedFunctions<'_> {
    /// How many ids the module needs.
    pub fn ids(&self) -> usize {
        self.own.len() + self.imported.len() + self.stubs.len() + 1
    }
}

/// The GOT entry through which the stub at `start` jumps.
fn x86_64_stub_entry(start: u64, code: &[u8]) -> Option<u64> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const BND: &[u8] = &[0xf2];
    const JUMP: &[u8] = &[0xff, 0x25];
    let rest = code.strip_prefix(ENDBR64).unwrap_or(code);
    let rest = rest.strip_prefix(BND).unwrap_or(rest);
    let (offset, rest) = rest.strip_prefix(JUMP)?.split_first_chunk()?;
    let next = start.wrapping_add((code.len() - rest.len()) as u64);
    Some(next.wrapping_add_signed(i32::from_le_bytes(*offset).into()))
}

/// The same for AArch64: `adrp x16` and `ldr x17, [x16, #offset]`, perhaps after `bti c`.
fn aarch64_stub_entry(start: u64, code: &[u8]) -> Option<u64> {
    let (start, code) = match code.strip_prefix(&BTI_C) {
        Some(rest) => (start.wrapping_add(4), rest),
        None => (start, code),
    };
    let [adrp, ldr] = code.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
    (adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211).then_some(())?;
    // A signed count of pages, whose two lowest bits stand apart.
    let pages = i64::from((adrp << 8) as i32 >> 13 << 2) | i64::from(adrp >> 29 & 3);
    let page = (start & !0xfff).wrapping_add_signed(pages << 12);
    Some(page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8))
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    /// Lists the functions that may call the hooks.
    pub fn hooked_functions(&self) -> HookedFunctions<'d> {
        let mut with_sleds = self.functions_with_sleds().unwrap_or_default();
        with_sleds.sort_unstable();
        let mut own = self.eh_frame_functions().unwrap_or_default();
        own.extend(self.functions().map(|function| function.address));
        own.sort_unstable();
        own.dedup();
        own.retain(|address| with_sleds.binary_search(address).is_err());
        HookedFunctions {
            own,
            imported: self.imported_functions().unwrap_or_default(),
            stubs: [self.canonical_stubs(), self.ifunc_stubs()]
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
            with_sleds,
        }
    }

    /// The addresses of the functions in `.eh_frame_hdr`, which a stripped file keeps.
    fn eh_frame_functions(&self) -> Option<Vec<u64>> {
        /// Version 1; then a relative pointer, an unsigned count, and offsets from the header, each of four bytes.
        const USUAL_FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        let header = (self.segments.iter()).find(|it| it.p_type(NE) == elf::PT_GNU_EH_FRAME)?;
        let [USUAL_FORM, _, count, pairs @ ..] = header.data(NE, self.data).ok()?.as_chunks().0
        else {
            return None;
        };
        let offsets = pairs
            .iter()
            .step_by(2)
            .take(u32::from_ne_bytes(*count) as usize);
        let base = wide(header.p_vaddr(NE));
        let starts = offsets.map(|&it| base.wrapping_add_signed(i32::from_ne_bytes(it).into()));
        // A stub stands for a function of another module.
        let stubs = [".plt", ".plt.got", ".plt.sec"].map(|name| Some(self.section(name)?.start));
        Some(
            starts
                .filter(|&start| !stubs.contains(&Some(start)))
                .collect(),
        )
    }

    /// The linker gives an undefined function a value if the executable takes its address.
    fn canonical_stubs(&self) -> Option<Vec<(u64, &'d [u8])>> {
        let table = self.raw_symbols(elf::SHT_DYNSYM)?;
        let strings = self.strings(&table);
        let undefined = table.iter().filter(|it| it.is_undefined(NE));
        let stubs = undefined.filter_map(|symbol| {
            let address = Some(wide(symbol.st_value(NE))).filter(|&it| it != 0)?;
            Some((address, string_at(strings, symbol.st_name(NE))?))
        });
        Some(stubs.collect())
    }

    /// Each of gcc's `target_clones` passes the address of their ifunc, which is that of a stub.
    fn ifunc_stubs(&self) -> Option<Vec<(u64, &'d [u8])>> {
        type Decode = fn(u64, &[u8]) -> Option<u64>;
        // AArch64's stubs have 16 or 24 bytes.
        let (kind, alignment, entry_of): (_, _, Decode) = match self.header.e_machine(NE) {
            elf::EM_X86_64 => (elf::R_X86_64_IRELATIVE, 16, x86_64_stub_entry),
            elf::EM_AARCH64 => (elf::R_AARCH64_IRELATIVE, 8, aarch64_stub_entry),
            _ => return None,
        };
        let resolvers: BTreeMap<u64, u64> = (self.dynamic_relocations())
            .filter(|it| it.r_type(NE, false) == kind)
            .map(|it| (wide(it.r_offset(NE)), it.r_addend(NE) as u64))
            .collect();
        resolvers.first_key_value()?;
        let table = self.best_symbols()?;
        let strings = self.strings(&table);
        let names: BTreeMap<u64, u32> = (table.iter())
            .filter(|it| it.st_type() == elf::STT_GNU_IFUNC)
            .map(|it| (wide(it.st_value(NE)), it.st_name(NE)))
            .collect();
        let stub = |start: u64, code: &[u8]| {
            let resolver = resolvers.get(&entry_of(start, code)?)?;
            Some((start, string_at(strings, *names.get(resolver)?)?))
        };
        let sections = [".plt", ".plt.sec", ".iplt"].into_iter();
        let sections = sections.filter_map(|it| Some((self.section(it)?, self.section_data(it)?)));
        let slots = sections.flat_map(|(addresses, code)| {
            let rests = (0..code.len()).step_by(alignment).map(|at| &code[at..]);
            addresses.step_by(alignment).zip(rests)
        });
        Some(
            slots
                .filter_map(|(start, code)| stub(start, code))
                .collect(),
        )
    }

    fn imported_functions(&self) -> Option<Vec<(u64, &'d [u8])>> {
        let wanted = match self.header.e_machine(NE) {
            elf::EM_X86_64 => elf::R_X86_64_GLOB_DAT,
            elf::EM_AARCH64 => elf::R_AARCH64_GLOB_DAT,
            _ => return None,
        };
        let table = self.raw_symbols(elf::SHT_DYNSYM)?;
        let strings = self.strings(&table);
        let relocations = (self.dynamic_relocations()).filter(|it| it.r_type(NE, false) == wanted);
        let named = relocations.filter_map(|relocation| {
            let index = SymbolIndex(relocation.r_sym(NE, false) as usize);
            let symbol = table.symbol(index).ok()?;
            let name = string_at(strings, symbol.st_name(NE))?;
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_NOTYPE);
            (is_function && !START_UP.contains(&name))
                .then(|| (wide(relocation.r_offset(NE)), name))
        });
        Some(named.collect())
    }
}
