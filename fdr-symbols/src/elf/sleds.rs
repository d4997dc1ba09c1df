//! Numbers and validates the sleds of a linked binary.

use fdr_elf::{MAP_SECTION, MapEntry};
use object::{Object, ObjectSection};

use super::file::{Elf, damaged, native};
use crate::error::Error;
use crate::sled::{Sled, SledKind};

pub(super) fn read(elf: &Elf<'_>) -> Result<Vec<Sled>, Error> {
    let section = elf
        .section_by_name(MAP_SECTION)
        .filter(|section| section.size() > 0)
        .ok_or(Error::NotInstrumented)?;
    let (file_offset, map) = contents(&section)?;
    let map = native(elf)?.relocate_map(map, section.address());
    let entries = MapEntry::parse_all(&map, section.address());
    let mut sleds: Vec<Sled> = Vec::with_capacity(entries.len());
    for (entry, at) in entries.zip((file_offset..).step_by(MapEntry::BYTES)) {
        // The runtime counts a function whenever the address changes, even to one that it has seen.
        let id = (sleds.last()).map_or(1, |last| {
            last.id + u32::from(last.function != entry.function)
        });
        sleds.push(validate(entry, at, id)?);
    }
    Ok(sleds)
}

/// A map's offset in its file, and its bytes, which are whole entries.
pub(super) fn contents<'a>(section: &impl ObjectSection<'a>) -> Result<(u64, &'a [u8]), Error> {
    let Some((file_offset, _)) = section.file_range() else {
        let found = "only the debug information of a binary";
        return Err(Error::NotAMap { found });
    };
    let map = section.data().map_err(damaged)?;
    if !map.len().is_multiple_of(MapEntry::BYTES) {
        return Err(damaged(format!(
            "the map at byte {file_offset} is no whole number of {}-byte entries",
            MapEntry::BYTES
        )));
    }
    Ok((file_offset, map))
}

/// The sled of the entry at byte `at` of the file.
pub(super) fn validate(entry: MapEntry, at: u64, id: u32) -> Result<Sled, Error> {
    let kind = entry.kind;
    let kind = *SledKind::ALL
        .get(usize::from(kind))
        .ok_or_else(|| damaged(format!("the sled at byte {at} has the unknown kind {kind}")))?;
    Ok(Sled {
        id,
        address: entry.address,
        function: entry.function,
        kind,
        always_instrument: entry.always_instrument,
        version: entry.version,
    })
}
