//! Finds the file that holds what was stripped from a binary, in the places where gdb looks.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use object::Object;

use super::{Data, Elf, data, parse};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// The debug file of the binary at `path`, if there is one from the same build.
pub(super) fn find(elf: &Elf<'_>, path: &Path) -> Option<Data> {
    by_build_id(elf).or_else(|| by_debug_link(elf, path))
}

fn by_build_id(elf: &Elf<'_>) -> Option<Data> {
    let id = elf.build_id().ok()??;
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug");
    let found = data(File::open(path).ok()?);
    let same_build = parse(&found).ok()?.build_id() == Ok(Some(id));
    same_build.then_some(found)
}

fn by_debug_link(elf: &Elf<'_>, path: &Path) -> Option<Data> {
    let (name, checksum) = elf.gnu_debuglink().ok()??;
    let name = Path::new(str::from_utf8(name).ok()?).file_name()?;
    let path = path.canonicalize().ok()?;
    let folder = path.parent()?;
    let mirrored = PathBuf::from(format!("{SYSTEM_FOLDER}{}", folder.display()));
    [folder.to_owned(), folder.join(".debug"), mirrored]
        .map(|folder| folder.join(name))
        .into_iter()
        .filter(|candidate| candidate.is_file())
        .find_map(|candidate| {
            let mut reader = flate2::CrcReader::new(File::open(candidate).ok()?);
            io::copy(&mut reader, &mut io::sink()).ok()?;
            (reader.crc().sum() == checksum).then(|| data(reader.into_inner()))
        })
}
