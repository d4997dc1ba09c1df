//! Warns of instrumented modules that `dlmopen` has put beyond this library's reach.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fdr_elf::{FileHeader, MAP_SECTION};
use fdr_writer::internal::{active_recorder, connection, warn};

use crate::loader::Loader;
use crate::loader::link_map::{self, LinkMap};
use crate::problem::Problem;
use crate::raw_file::File;
use crate::{attach, host, markers};

/// Warns of `first` and of what was loaded after it, if they are in another namespace than the program.
pub fn report_other_namespace(first: &'static LinkMap) {
    if !connection::may_join() && active_recorder().is_none() {
        return;
    }
    let list = |_: &Loader| -> Vec<_> {
        let all = link_map::from(Some(first).filter(|it| !it.is_in_first_namespace()));
        let instrumented = all.filter(|it| calls_hooks(it) || has_sleds(it) == Some(true));
        instrumented.map(|it| it.name().to_owned()).collect()
    };
    host::transparently(|| {
        for name in host::without_forks(|| Loader::hold(list)).unwrap_or_default() {
            // Only a process that has joined can warn.
            attach::join();
            let path = Path::new(OsStr::from_bytes(name.to_bytes())).display();
            warn(format_args!("{path}: {}", Problem::OtherNamespace));
        }
    });
}

fn calls_hooks(module: &LinkMap) -> bool {
    module.symbols().is_some_and(|symbols| {
        symbols.find(c"gnu_get_libc_version").is_none()
            && !markers::lacks(symbols.names().unwrap_or_default(), &[markers::HOOKS])
    })
}

fn has_sleds(module: &LinkMap) -> Option<bool> {
    let file = File::open(libc::AT_FDCWD, module.name()).ok()?;
    let [header] = file.read::<FileHeader, 1>(0, 0)?;
    Some(!markers::lacks_sections(&file, &header, &[MAP_SECTION])?)
}
