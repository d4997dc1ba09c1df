//! Parses the section `xray_instr_map`, which lists a module's sleds.

use std::borrow::Cow;

use object::read::elf::{Rela, SectionHeader, Sym};
use object::{NativeEndian as NE, ReadRef, SymbolIndex, elf};

use crate::file::{Elf, wide};

/// The name of the section.
pub const MAP_SECTION: &str = "xray_instr_map";
/// Before this version, the newest, an entry's addresses are absolute. From it on, each is relative to its field.
const RELATIVE_VERSION: u8 = 2;

/// What a sled records. The numbers are the map's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The function's entry.
    Entry,
    /// A return.
    Exit,
    /// A tail call.
    TailExit,
    /// The function's entry, with its first argument.
    EntryWithArgument,
    /// A custom event.
    CustomEvent,
    /// A typed event.
    TypedEvent,
}

impl Kind {
    /// Every kind, at the index that stands for it in a map.
    pub const ALL: [Self; 6] = [
        Self::Entry,
        Self::Exit,
        Self::TailExit,
        Self::EntryWithArgument,
        Self::CustomEvent,
        Self::TypedEvent,
    ];

    /// Whether it is a custom or a typed event.
    pub fn is_event(self) -> bool {
        matches!(self, Self::CustomEvent | Self::TypedEvent)
    }
}

/// The fields of one entry of a map, not yet validated.
#[derive(Clone, Copy, Debug)]
pub struct MapEntry {
    /// The sled's address.
    pub address: u64,
    /// The address of its function.
    pub function: u64,
    /// An index into [`Kind::ALL`], if it is valid.
    pub kind: u8,
    /// Whether the source demands that the function be instrumented.
    pub always_instrument: bool,
    /// The version of the entry's layout.
    pub version: u8,
}

impl MapEntry {
    /// The size of an entry.
    pub const BYTES: usize = 32;
    /// The offsets of the two addresses in an entry.
    pub const ADDRESS_FIELDS: [usize; 2] = [0, 8];

    /// Parses the whole entries of a map that lies at `address`. See [`Elf::relocate_map`] for one in a file.
    #[inline]
    pub fn parse_all(map: &[u8], address: u64) -> impl ExactSizeIterator<Item = Self> {
        let entries = map.as_chunks().0.iter().enumerate();
        entries.map(move |(index, entry)| {
            Self::parse(entry, address.wrapping_add((index * Self::BYTES) as u64))
        })
    }

    #[inline]
    fn parse(entry: &[u8; Self::BYTES], place: u64) -> Self {
        let [kind, always_instrument, version] = [entry[16], entry[17], entry[18]];
        let [address, function] = Self::ADDRESS_FIELDS.map(|offset| {
            let value = u64::from_le_bytes(entry.as_chunks().0[offset / 8]);
            match version {
                ..RELATIVE_VERSION => value,
                _ => value.wrapping_add(place).wrapping_add(offset as u64),
            }
        });
        Self {
            address,
            function,
            kind,
            always_instrument: always_instrument != 0,
            version,
        }
    }
}

/// A sled that the recorder can patch.
#[derive(Clone, Copy, Debug)]
pub struct Sled {
    /// Where it starts.
    pub address: u64,
    /// Where its function starts.
    pub function: u64,
    /// What it records.
    pub kind: Kind,
}

impl Sled {
    /// Parses a relocated map that lies at `address`. Fails if it is damaged, or has entries of a later version.
    pub fn read_map(map: &[u8], address: u64) -> Option<Vec<Self>> {
        map.len().is_multiple_of(MapEntry::BYTES).then_some(())?;
        let entries = MapEntry::parse_all(map, address);
        let mut sleds = Vec::with_capacity(entries.len());
        for entry in entries {
            (entry.version <= RELATIVE_VERSION).then_some(())?;
            sleds.push(Self {
                address: entry.address,
                function: entry.function,
                kind: *Kind::ALL.get(usize::from(entry.kind))?,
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
        Some(
            Sled::by_function(&self.sleds()?)
                .map(|it| it[0].function)
                .collect(),
        )
    }

    /// The entries of the map, with the addresses that they have in the file.
    pub fn sleds(&self) -> Option<Vec<Sled>> {
        let section = self.section_header(MAP_SECTION)?;
        let address = wide(section.sh_addr(NE));
        let map = self.relocate_map(section.data(NE, self.data).ok()?, address);
        Sled::read_map(&map, address)
    }

    /// This file's `map`, which lies at `address`, as the loader would leave it if it loaded the file at 0.
    pub fn relocate_map<'m>(&self, map: &'m [u8], address: u64) -> Cow<'m, [u8]> {
        if MapEntry::parse_all(map, address).all(|it| it.version >= RELATIVE_VERSION) {
            return map.into();
        }
        let (mut map, symbols) = (map.to_vec(), self.raw_symbols(elf::SHT_DYNSYM));
        for relocation in self.dynamic_relocations() {
            let index = SymbolIndex(relocation.r_sym(NE, false) as usize);
            let symbol = symbols.and_then(|table| table.symbol(index).ok());
            let value = symbol.map_or(0, |symbol| wide(symbol.st_value(NE)));
            let offset = wide(relocation.r_offset(NE)).wrapping_sub(address) as usize;
            if let Some(word) = map.get_mut(offset..).and_then(<[u8]>::first_chunk_mut) {
                *word = (value.wrapping_add_signed(Into::<i64>::into(relocation.r_addend(NE))))
                    .to_le_bytes();
            }
        }
        map.into()
    }
}
