//! Parses an ELF file, reading only the parts that are asked for.

use std::io::{Read, Seek};

use object::read::elf::ElfFile64;
use object::{FileKind, LittleEndian, Object, ObjectKind, ReadCache, ReadRef};

use crate::error::Error;

pub(crate) trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// The bytes of a binary, read on demand.
pub(crate) type Data = ReadCache<Box<dyn ReadSeek>>;

pub(super) type Elf<'a> = ElfFile64<'a, LittleEndian, &'a Data>;

pub(crate) fn data(reader: impl ReadSeek + 'static) -> Data {
    ReadCache::new(Box::new(reader))
}

pub(super) fn damaged(cause: impl ToString) -> Error {
    Error::DamagedElf {
        cause: cause.to_string(),
    }
}

pub(super) fn parse(data: &Data) -> Result<Elf<'_>, Error> {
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

/// The same file as `fdr-elf` reads it, for its symbols, sleds and build id.
pub(super) fn native<'a>(elf: &Elf<'a>) -> Result<fdr_elf::Elf<'a, &'a Data>, Error> {
    fdr_elf::Elf::parse(elf.data()).ok_or(Error::NotElf)
}
