//! Reads sleds, names and locations from an ELF binary, touching only the sections that it needs.

pub(crate) mod debug_file;
mod definition;
mod dwarf;
mod file;
pub(crate) mod object_file;
mod qualified;
mod sleds;

use std::path::{Path, PathBuf};

use fdr_elf::{MAP_SECTION, SymbolTable};
use object::Object;

use crate::code::Code;
use crate::error::Error;
use crate::sled::Sled;
use crate::symbol::Symbol;
use crate::symbols::Symbols;
pub(crate) use file::{Data, data};
use file::{Elf, native, parse};

/// A binary's function symbols, with those of its debug file.
#[derive(Default)]
pub(crate) struct Functions {
    pub table: SymbolTable,
    /// Only the exported symbols were found.
    pub is_stripped: bool,
    pub has_sleds: bool,
}

/// The first sled of each function.
fn first_sleds(sleds: &[Sled]) -> impl Iterator<Item = &Sled> {
    sleds.chunk_by(|a, b| a.id == b.id).map(|run| &run[0])
}

/// The sleds of a linked binary, and their functions under the names that `llvm-xray` gives them.
pub(crate) fn read(data: &Data, path: &Path) -> Result<(Vec<Sled>, Symbols), Error> {
    let elf = parse(data)?;
    let sleds = sleds::read(&elf)?;
    let is_stripped = elf.symbol_table().is_none();
    let separate = is_stripped
        .then(|| debug_file::find(&elf, path, &[]))
        .flatten();
    let separate = separate.as_ref().and_then(|(_, data)| parse(data).ok());
    let table = native(separate.as_ref().unwrap_or(&elf))?.symbols_as_llvm();
    let exported = separate.and_then(|_| Some(native(&elf).ok()?.symbols_as_llvm()));
    let function = |at| (table.function_at(at)).or_else(|| exported.as_ref()?.function_at(at));
    let symbols = first_sleds(&sleds)
        .map(|sled| match function(sled.function) {
            Some(found) => (sled.id, Symbol::new(found.name)),
            None => (sled.id, Symbol::unnamed(sled.function)),
        })
        .collect();
    Ok((sleds, symbols))
}

/// Gives a location to each function for which the binary, or its separate debug file, has one.
pub(crate) fn add_locations(data: &Data, path: &Path, sleds: &[Sled], symbols: &mut Symbols) {
    let Ok(elf) = parse(data) else { return };
    let is_stripped = !elf.has_debug_symbols();
    let separate = is_stripped
        .then(|| debug_file::find(&elf, path, &[]))
        .flatten();
    let separate = separate.as_ref().and_then(|(_, data)| parse(data).ok());
    let elf = separate.as_ref().unwrap_or(&elf);
    let sections = dwarf::Sections::read(elf);
    let lines = sections.lines(None);
    let table = native(elf)
        .map(|it| it.symbols_as_llvm())
        .unwrap_or_default();
    for sled in first_sleds(sleds) {
        let from_dwarf = lines.as_ref().and_then(|lines| lines.find(sled.function));
        let from_table = || Some((table.source_file_at(sled.function)?.into(), 0, 0));
        if let Some((file, line, column)) = from_dwarf.or_else(from_table)
            && let Some(symbol) = symbols.get(sled.id)
        {
            symbols.insert(sled.id, symbol.clone().with_location(file, line, column));
        }
    }
}

pub(crate) fn build_id(data: &Data) -> Result<Vec<u8>, Error> {
    Ok(native(&parse(data)?)?.debug_build_id().into())
}

/// Both tables count, because the one in `.gnu_debugdata` lacks what the binary exports.
fn symbol_table(elf: &Elf<'_>, debug: Option<&Elf<'_>>) -> Result<SymbolTable, Error> {
    let own = native(elf)?.symbols();
    Ok(match debug {
        Some(debug) => native(debug)?.symbols().join(own),
        None => own,
    })
}

pub(crate) fn functions(data: &Data, path: &Path, folders: &[PathBuf]) -> Result<Functions, Error> {
    let elf = parse(data)?;
    let is_stripped = elf.symbol_table().is_none();
    let separate = is_stripped
        .then(|| debug_file::find(&elf, path, folders))
        .flatten();
    let separate = separate.as_ref().and_then(|(_, data)| parse(data).ok());
    Ok(Functions {
        table: symbol_table(&elf, separate.as_ref())?,
        is_stripped: is_stripped && separate.is_none(),
        has_sleds: elf.section_by_name(MAP_SECTION).is_some(),
    })
}

/// What the binary, or its separate debug file, says about each address.
pub(crate) fn look_up(
    data: &Data,
    path: &Path,
    folders: &[PathBuf],
    addresses: &[u64],
) -> Result<Vec<Code>, Error> {
    let elf = parse(data)?;
    let is_stripped = !elf.has_debug_symbols();
    let separate = is_stripped
        .then(|| debug_file::find(&elf, path, folders))
        .flatten();
    let separate = separate
        .as_ref()
        .and_then(|(path, data)| Some((path.as_path(), parse(data).ok()?)));
    let (path, debug) = separate
        .as_ref()
        .map_or((path, &elf), |(path, elf)| (path, elf));
    let supplement = debug_file::supplement(debug, path, folders);
    let supplement = supplement.as_ref().and_then(|data| parse(data).ok());
    let supplement = supplement.as_ref().map(dwarf::Sections::read);
    let sections = dwarf::Sections::read(debug);
    let lines = sections.lines(supplement.as_ref());
    let table = symbol_table(&elf, separate.as_ref().map(|(_, debug)| debug))?;
    let mut files = dwarf::Files::default();
    let mut scope_trees = qualified::ScopeTrees::default();
    let code = |&address: &u64| Code {
        symbol: table.function_at(address).map(|it| it.name.into()),
        scopes: lines
            .as_ref()
            .and_then(|lines| lines.scopes(address, &mut files, &mut scope_trees))
            .unwrap_or_default(),
    };
    Ok(addresses.iter().map(code).collect())
}
