//! Reads sleds, names and locations from an ELF binary, touching only the sections that it needs.

pub(crate) mod debug_file;
mod definition;
mod dwarf;
pub(crate) mod object_file;
mod qualified;
mod sleds;
mod symbol_table;

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use object::read::elf::ElfFile64;
use object::{FileKind, LittleEndian, Object, ObjectKind, ReadCache, ReadRef};

use crate::{Code, Error, Sled, Symbol, Symbols};
use symbol_table::SymbolTable;

pub(crate) trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// The bytes of a binary, read on demand.
pub(crate) type Data = ReadCache<Box<dyn ReadSeek>>;

type Elf<'a> = ElfFile64<'a, LittleEndian, &'a Data>;

pub(crate) fn data(reader: impl ReadSeek + 'static) -> Data {
    ReadCache::new(Box::new(reader))
}

fn damaged(cause: impl ToString) -> Error {
    Error::DamagedElf {
        cause: cause.to_string(),
    }
}

fn parse(data: &Data) -> Result<Elf<'_>, Error> {
    const BYTE_ORDER_OFFSET: u64 = 5;
    const BIG_ENDIAN: &[u8] = &[2];
    let not_a_map = |found| Err(Error::NotAMap { found });
    if FileKind::parse(data) == Ok(FileKind::Elf32)
        || data.read_bytes_at(BYTE_ORDER_OFFSET, 1) == Ok(BIG_ENDIAN)
    {
        return not_a_map("a 32-bit or big-endian binary, which fdr cannot read");
    }
    let elf = Elf::parse(data).map_err(damaged)?;
    match elf.kind() {
        ObjectKind::Relocatable => not_a_map("an object file, which has no ids until it is linked"),
        ObjectKind::Core => not_a_map("a core dump"),
        _ => Ok(elf),
    }
}

/// The first sled of each function.
fn functions(sleds: &[Sled]) -> impl Iterator<Item = &Sled> {
    sleds.chunk_by(|a, b| a.id == b.id).map(|run| &run[0])
}

pub(crate) fn read(data: &Data, path: &Path) -> Result<(Vec<Sled>, Symbols), Error> {
    let elf = parse(data)?;
    let sleds = sleds::read(&elf)?;
    let is_stripped = elf.symbol_table().is_none();
    let separate = is_stripped
        .then(|| debug_file::find(&elf, path, &[]))
        .flatten();
    let separate = separate.as_ref().and_then(|(_, data)| parse(data).ok());
    let table = SymbolTable::read(separate.as_ref().unwrap_or(&elf)).map_err(damaged)?;
    let exported = separate.as_ref().and_then(|_| SymbolTable::read(&elf).ok());
    let name = |address| (table.name(address)).or_else(|| exported.as_ref()?.name(address));
    let symbols = functions(&sleds)
        .map(|sled| match name(sled.function) {
            Some(name) => (sled.id, Symbol::new(name)),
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
    let table = SymbolTable::read(elf).ok();
    for sled in functions(sleds) {
        let from_dwarf = lines.as_ref().and_then(|lines| lines.find(sled.function));
        let from_table = || Some((table.as_ref()?.file(sled.function)?, 0, 0));
        if let Some((file, line, column)) = from_dwarf.or_else(from_table)
            && let Some(symbol) = symbols.get(sled.id)
        {
            symbols.insert(sled.id, symbol.clone().with_location(file, line, column));
        }
    }
}

pub(crate) fn build_id(data: &Data) -> Result<Vec<u8>, Error> {
    let id = parse(data)?.build_id().map_err(damaged)?;
    Ok(id.unwrap_or_default().to_vec())
}

/// The better table comes first. That in `.gnu_debugdata` lacks what the binary exports.
fn symbol_tables<'a>(elf: &Elf<'a>, debug: Option<&Elf<'a>>) -> Vec<SymbolTable<'a>> {
    let files = debug.into_iter().chain([elf]);
    files.filter_map(|it| SymbolTable::read(it).ok()).collect()
}

pub(crate) fn functions_starting_at(
    data: &Data,
    path: &Path,
    addresses: &[u64],
) -> Option<Vec<String>> {
    let elf = parse(data).ok()?;
    let is_stripped = elf.symbol_table().is_none();
    let separate = is_stripped
        .then(|| debug_file::find(&elf, path, &[]))
        .flatten();
    let separate = separate.as_ref().and_then(|(_, data)| parse(data).ok());
    let tables = symbol_tables(&elf, separate.as_ref());
    let name = |&address| {
        Some(
            tables
                .iter()
                .find_map(|it| it.name_of_start(address))?
                .into(),
        )
    };
    addresses.iter().map(name).collect()
}

/// Whether the file's own table has a function with one of these symbols.
pub(crate) fn defines_any(data: &Data, symbols: &std::collections::HashSet<&str>) -> Option<bool> {
    let table = SymbolTable::read(&parse(data).ok()?).ok()?;
    Some(table.names().any(|name| symbols.contains(&*name)))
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
    let tables = symbol_tables(&elf, separate.as_ref().map(|(_, debug)| debug));
    let mut files = dwarf::Files::default();
    let mut outlines = qualified::Outlines::default();
    let code = |&address: &u64| Code {
        symbol: (tables.iter())
            .find_map(|table| table.name(address))
            .map(Into::into),
        scopes: lines
            .as_ref()
            .and_then(|lines| lines.scopes(address, &mut files, &mut outlines))
            .unwrap_or_default(),
    };
    Ok(addresses.iter().map(code).collect())
}
