//! Reads the sleds of an object file. It has a map for each function, whose addresses are still relocations.

use fdr_elf::{MAP_SECTION, MapEntry};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget};
use object::{SectionIndex, SymbolKind};
use rustc_hash::FxHashMap;

use super::file::{Data, Elf, damaged};
use super::sleds;
use crate::{Error, Sled, Symbol, Symbols};

/// A section, and an offset in it.
type Place = (Option<SectionIndex>, u64);

/// `None` for any other kind of file. Addresses are offsets in their sections, and ids count from 1.
pub(crate) fn read(data: &Data) -> Option<Result<(Vec<Sled>, Symbols), Error>> {
    let elf = Elf::parse(data).ok()?;
    (elf.kind() == ObjectKind::Relocatable).then(|| read_maps(&elf))
}

fn read_maps(elf: &Elf<'_>) -> Result<(Vec<Sled>, Symbols), Error> {
    let functions = elf.symbols().filter(|it| it.kind() == SymbolKind::Text);
    let functions =
        FxHashMap::from_iter(functions.map(|it| ((it.section_index(), it.address()), it)));
    let (mut sleds, mut symbols, mut last) = (Vec::<Sled>::new(), Symbols::default(), None);
    for map in elf.sections().filter(|it| it.name() == Ok(MAP_SECTION)) {
        // Whether it is absolute or relative to its field, a relocation names the same place.
        let targets = map.relocations().filter_map(|(field, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                return None;
            };
            let symbol = elf.symbol_by_index(index).ok()?;
            let offset = symbol.address().wrapping_add_signed(relocation.addend());
            Some((field, (symbol.section_index(), offset)))
        });
        let targets: FxHashMap<u64, Place> = targets.collect();
        let (file_offset, bytes) = sleds::contents(&map)?;
        for (mut entry, offset) in
            MapEntry::parse_all(bytes, 0).zip((0u64..).step_by(MapEntry::BYTES))
        {
            let at = file_offset + offset;
            let [Some(&(_, address)), Some(&function)] =
                MapEntry::ADDRESS_FIELDS.map(|field| targets.get(&(offset + field as u64)))
            else {
                return Err(damaged(format!("the sled at byte {at} has no relocation")));
            };
            let is_new = last.replace(function) != Some(function);
            let id = sleds.last().map_or(0, |sled| sled.id) + u32::from(is_new);
            if is_new {
                let name = functions.get(&function).and_then(|it| it.name().ok());
                symbols.insert(
                    id,
                    name.map_or_else(|| Symbol::unnamed(function.1), Symbol::new),
                );
            }
            (entry.address, entry.function) = (address, function.1);
            sleds.push(sleds::validate(entry, at, id)?);
        }
    }
    if sleds.is_empty() {
        return Err(Error::NotInstrumented);
    }
    Ok((sleds, symbols))
}
