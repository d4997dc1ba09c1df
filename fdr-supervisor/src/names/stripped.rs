//! Reads a file's symbols, with those that were stripped from it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fdr_elf::{DebugFiles, Elf, SymbolTable};
use object::{ReadCache, ReadRef};

use super::files::{self, ModuleFile};
use crate::procfs::RingIdentity;

/// The symbols of `binary`, which was `found` for `path`, and whether the program could read them too.
pub fn all_symbols<'d, R: ReadRef<'d>>(
    binary: &Elf<'d, R>,
    found: &ModuleFile,
    path: &[u8],
    identity: RingIdentity,
) -> (SymbolTable, bool) {
    let own = binary.symbols();
    if !binary.is_stripped() {
        return (own, found.program_can_read);
    }
    let path = Path::new(OsStr::from_bytes(files::before_deletion(path)));
    let separate = |root: &str| {
        let open = &|path: &Path| {
            let path = [root.as_bytes(), path.as_os_str().as_bytes()].concat();
            files::open_regular(OsStr::from_bytes(&path).as_ref(), |it| {
                files::may_read(it, identity)
            })
        };
        let (_, file) = DebugFiles { folders: &[], open }.find(binary, path)?;
        let is_public = files::is_public(&file, root);
        let data = ReadCache::new(file);
        let symbols = Elf::parse(&data).filter(|it| !it.is_stripped())?.symbols();
        Some((symbols, is_public))
    };
    let inside = || Some((Elf::parse(&*binary.mini_debug_info()?)?.symbols(), true));
    let more = (found.root.as_deref().and_then(separate))
        .or_else(|| separate(""))
        .or_else(inside);
    match more {
        Some((more, is_public)) => (more.join(own), is_public && found.program_can_read),
        None => (own, found.program_can_read),
    }
}
