//! Opens the files that hold what was stripped from a binary.

use std::fs::File;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use fdr_elf::DebugFiles;
use object::Object;

use super::file::{Data, Elf, data, native};

fn search(folders: &[PathBuf]) -> DebugFiles<'_> {
    let open = &|path: &Path| path.is_file().then(|| File::open(path).ok())?;
    DebugFiles { folders, open }
}

/// The debug file of the binary at `path`, or else the one in its `.gnu_debugdata`.
pub(super) fn find(elf: &Elf<'_>, path: &Path, folders: &[PathBuf]) -> Option<(PathBuf, Data)> {
    let binary = native(elf).ok()?;
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    match search(folders).find(&binary, &path) {
        Some((path, file)) => Some((path, data(file))),
        None => Some((path, data(Cursor::new(binary.mini_debug_info()?)))),
    }
}

/// The file into which `dwz` moved what the debug file at `path` shares with others.
pub(super) fn supplement(elf: &Elf<'_>, path: &Path, folders: &[PathBuf]) -> Option<Data> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    let search = search(folders);
    let linked = || {
        let path = path.canonicalize().ok()?;
        search.of_build(path.parent()?.join(str::from_utf8(name).ok()?), id)
    };
    Some(data(linked().or_else(|| search.by_build_id(id))?.1))
}

pub(crate) fn by_build_id(id: &[u8], folders: &[PathBuf]) -> Option<PathBuf> {
    Some(search(folders).by_build_id(id)?.0)
}
