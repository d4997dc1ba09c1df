//! Decodes the section `xray_instr_map`.

use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationFlags, RelocationKind, RelocationTarget, elf};
use rustc_hash::FxHashMap;

use super::{Elf, damaged};
use crate::{Error, Sled, SledKind};

pub(super) const SECTION: &str = "xray_instr_map";
pub(super) const ENTRY_LEN: usize = 32;
/// The offset of an entry's version.
const VERSION: usize = 18;
/// From this version on, an entry's addresses are relative to the fields that hold them.
const FIRST_RELATIVE_VERSION: u8 = 2;

pub(super) fn read(elf: &Elf<'_>) -> Result<Vec<Sled>, Error> {
    let section = elf
        .section_by_name(SECTION)
        .filter(|section| section.size() > 0)
        .ok_or(Error::NotInstrumented)?;
    let (file_offset, entries) = entries(&section)?;
    let mut relocated = None;
    let mut sleds: Vec<Sled> = Vec::with_capacity(entries.len());
    for (entry, offset) in entries.iter().zip((0u64..).step_by(ENTRY_LEN)) {
        let version = entry[VERSION];
        let [address, function] = [0, 1].map(|field| {
            let value = u64::from_le_bytes(entry.as_chunks().0[field]);
            let place = section.address().wrapping_add(offset + 8 * field as u64);
            if version >= FIRST_RELATIVE_VERSION {
                return place.wrapping_add(value);
            }
            let relocated = relocated.get_or_insert_with(|| relocated_words(elf));
            relocated.get(&place).copied().unwrap_or(value)
        });
        // The runtime counts a function whenever the address changes, even to one that it has seen.
        let id = sleds
            .last()
            .map_or(1, |last| last.id + u32::from(last.function != function));
        sleds.push(decode(
            entry,
            file_offset + offset,
            id,
            [address, function],
        )?);
    }
    Ok(sleds)
}

/// Where a map lies in its file, and its entries.
pub(super) fn entries<'a>(
    section: &impl ObjectSection<'a>,
) -> Result<(u64, &'a [[u8; ENTRY_LEN]]), Error> {
    let Some((file_offset, _)) = section.file_range() else {
        let found = "only the debug information of a binary";
        return Err(Error::NotAMap { found });
    };
    let (entries, rest) = section.data().map_err(damaged)?.as_chunks::<ENTRY_LEN>();
    if !rest.is_empty() {
        return Err(damaged(format!(
            "the map at byte {file_offset} is no whole number of {ENTRY_LEN}-byte entries"
        )));
    }
    Ok((file_offset, entries))
}

/// The sled of the entry at byte `at`, whose addresses are known.
pub(super) fn decode(
    entry: &[u8; ENTRY_LEN],
    at: u64,
    id: u32,
    [address, function]: [u64; 2],
) -> Result<Sled, Error> {
    let [kind, always_instrument] = [entry[16], entry[17]];
    let kind = *SledKind::ALL
        .get(usize::from(kind))
        .ok_or_else(|| damaged(format!("the sled at byte {at} has the unknown kind {kind}")))?;
    Ok(Sled {
        id,
        address,
        function,
        kind,
        always_instrument: always_instrument != 0,
        version: entry[VERSION],
    })
}

/// The addresses that the loader would store if it loaded the binary at 0, by the place that gets them.
fn relocated_words(file: &Elf<'_>) -> FxHashMap<u64, u64> {
    let relative = match file.architecture() {
        object::Architecture::Aarch64 => elf::R_AARCH64_RELATIVE,
        object::Architecture::PowerPc64 => elf::R_PPC64_RELATIVE,
        _ => elf::R_X86_64_RELATIVE,
    };
    let symbols = file.dynamic_symbol_table();
    let relocations = file.dynamic_relocations().into_iter().flatten();
    relocations
        .filter(|(_, relocation)| !relocation.has_implicit_addend())
        .filter_map(|(place, relocation)| {
            let base = match relocation.target() {
                _ if relocation.flags() == (RelocationFlags::Elf { r_type: relative }) => 0,
                RelocationTarget::Symbol(index)
                    if relocation.kind() == RelocationKind::Absolute =>
                {
                    symbols?.symbol_by_index(index).ok()?.address()
                }
                _ => return None,
            };
            Some((place, base.wrapping_add_signed(relocation.addend())))
        })
        .collect()
}
