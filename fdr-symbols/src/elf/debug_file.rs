//! Finds the file that holds what was stripped from a binary, in the places where gdb looks.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use object::Object;

use super::{Data, Elf, data, parse};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// The debug file of the binary at `path`, if there is one from the same build.
pub(super) fn find(elf: &Elf<'_>, path: &Path, folders: &[PathBuf]) -> Option<(PathBuf, Data)> {
    let id = elf.build_id().ok().flatten().unwrap_or_default();
    by_build_id(id, folders).or_else(|| by_debug_link(elf, path))
}

/// The file into which `dwz` moved what the debug file at `path` shares with others.
pub(super) fn supplement(elf: &Elf<'_>, path: &Path, folders: &[PathBuf]) -> Option<Data> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    let linked = || {
        let path = path.canonicalize().ok()?;
        of_build(path.parent()?.join(str::from_utf8(name).ok()?), id)
    };
    Some(linked().or_else(|| by_build_id(id, folders))?.1)
}

pub(crate) fn by_build_id(id: &[u8], folders: &[PathBuf]) -> Option<(PathBuf, Data)> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!(".build-id/{first:02x}/{rest}.debug");
    let folders = folders.iter().map(PathBuf::as_path);
    folders
        .chain([Path::new(SYSTEM_FOLDER)])
        .find_map(|folder| of_build(folder.join(&name), id))
}

fn of_build(path: PathBuf, id: &[u8]) -> Option<(PathBuf, Data)> {
    let found = data(path.is_file().then(|| File::open(&path).ok())??);
    let same_build = parse(&found).ok()?.build_id() == Ok(Some(id));
    same_build.then_some((path, found))
}

fn by_debug_link(elf: &Elf<'_>, path: &Path) -> Option<(PathBuf, Data)> {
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
            let mut reader = flate2::CrcReader::new(File::open(&candidate).ok()?);
            io::copy(&mut reader, &mut io::sink()).ok()?;
            (reader.crc().sum() == checksum).then(|| (candidate, data(reader.into_inner())))
        })
}
