//! The section `xray_instr_map`.

use object::read::elf::{Rela, SectionHeader, Sym};
use object::{NativeEndian as NE, ReadRef, SymbolIndex, elf};

use crate::{Elf, wide};

pub const MAP_SECTION: &str = "xray_instr_map";
const ENTRY_BYTES: usize = 32;
/// Up to version 1 an entry's addresses are absolute. In this one, each is relative to its field.
const RELATIVE_VERSION: u8 = 2;
const VERSION_AT: usize = 18;

/// What a sled records. The numbers are the map's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Entry,
    Exit,
    TailExit,
    EntryWithArgument,
    CustomEvent,
    TypedEvent,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::Entry,
        Self::Exit,
        Self::TailExit,
        Self::EntryWithArgument,
        Self::CustomEvent,
        Self::TypedEvent,
    ];

    pub fn is_event(self) -> bool {
        matches!(self, Self::CustomEvent | Self::TypedEvent)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sled {
    pub address: u64,
    pub function: u64,
    pub kind: Kind,
}

impl Sled {
    /// Decodes a map that lies at `address` and has been relocated. Fails if it is damaged, or of a later LLVM.
    pub fn read_map(map: &[u8], address: u64) -> Option<Vec<Self>> {
        let (entries, []) = map.as_chunks::<ENTRY_BYTES>() else {
            return None;
        };
        let mut sleds = Vec::with_capacity(entries.len());
        for (entry, place) in entries.iter().zip((0u64..).step_by(ENTRY_BYTES)) {
            let version = Some(entry[VERSION_AT]).filter(|&it| it <= RELATIVE_VERSION)?;
            let [address, function] = [0, 1].map(|field| {
                let value = u64::from_le_bytes(entry.as_chunks().0[field]);
                let place = address.wrapping_add(place + 8 * field as u64);
                value.wrapping_add(if version == RELATIVE_VERSION {
                    place
                } else {
                    0
                })
            });
            let kind = *Kind::ALL.get(usize::from(entry[16]))?;
            sleds.push(Self {
                address,
                function,
                kind,
            });
        }
        Some(sleds)
    }

    /// Each function's sleds, in the order of LLVM's ids.
    pub fn by_function(sleds: &[Self]) -> impl Iterator<Item = &[Self]> {
        sleds.chunk_by(|a, b| a.function == b.function)
    }
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    /// Where the functions with sleds start, in the order of their ids.
    pub fn functions_with_sleds(&self) -> Option<Vec<u64>> {
        let section = self.section_header(MAP_SECTION)?;
        let address = wide(section.sh_addr(NE));
        let mut map = std::borrow::Cow::from(section.data(NE, self.data).ok()?);
        let mut versions = map.iter().skip(VERSION_AT).step_by(ENTRY_BYTES);
        if versions.any(|&version| version < RELATIVE_VERSION) {
            self.relocate(map.to_mut(), address);
        }
        let sleds = Sled::read_map(&map, address)?;
        Some(Sled::by_function(&sleds).map(|it| it[0].function).collect())
    }

    /// Does to the bytes at `address` what the loader would, if it loaded the file at 0.
    fn relocate(&self, bytes: &mut [u8], address: u64) {
        let symbols = self.symbol_table(elf::SHT_DYNSYM);
        for relocation in self.dynamic_relocations() {
            let index = SymbolIndex(relocation.r_sym(NE, false) as usize);
            let symbol = symbols.and_then(|table| table.symbol(index).ok());
            let value = symbol.map_or(0, |symbol| wide(symbol.st_value(NE)));
            let offset = wide(relocation.r_offset(NE)).wrapping_sub(address) as usize;
            if let Some(word) = bytes.get_mut(offset..).and_then(<[u8]>::first_chunk_mut) {
                *word = (value.wrapping_add_signed(Into::<i64>::into(relocation.r_addend(NE))))
                    .to_le_bytes();
            }
        }
    }

    /// Those for the loader. With `--emit-relocs`, a file has the linker's too.
    pub(crate) fn dynamic_relocations(
        &self,
    ) -> impl Iterator<Item = &'d <crate::FileHeader as object::read::elf::FileHeader>::Rela> {
        let loaded = (self.sections.iter()).filter(|it| it.sh_flags(NE).contains(elf::SHF_ALLOC));
        loaded.flat_map(|section| {
            section
                .rela(NE, self.data)
                .ok()
                .flatten()
                .map_or(&[][..], |it| it.0)
        })
    }
}
