//! What the dynamic loader knows: the loaded modules, and the functions behind our interposers.

mod image;
#[cfg(not(fdr_archive))]
pub mod link_map;
#[cfg(not(fdr_archive))]
pub mod next;

use crate::host;

pub use image::{Image, Loader, Segment, mapped_path, path_of};

/// Runs `work` under the loader's lock, at a moment when every listed module has its imports.
pub fn when_relocated(work: impl Fn(&Loader)) {
    const TRIES: usize = 100;
    let try_once = || {
        // The loader lists a module before it has filled in its imports, and they must be left alone till then.
        let listed = Loader::hold(|loader| loader.changes().0);
        Loader::wait_for_dlopen();
        let run = |loader: &Loader| {
            (listed == Some(loader.changes().0))
                .then(|| work(loader))
                .is_some()
        };
        host::without_forks(|| Loader::hold(run)) != Some(false)
    };
    host::transparently(|| (0..TRIES).any(|_| try_once()));
}
