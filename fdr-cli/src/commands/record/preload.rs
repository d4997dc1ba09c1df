//! Puts the recorder's library, which this binary carries, where the dynamic loader can load it.
//!
//! A private folder comes first, because a daemon may outlive us and still run programs with our
//! `LD_PRELOAD`. A path into `/proc` would then lead nowhere, or to the next owner of our pid.

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, SealFlags, StatVfsMountFlags};

const LIBRARY: &[u8] = fdr_writer::internal::embed_shared_library!(fdr_runtime);

/// The library, at a path that stays valid for at least as long as this lives.
pub struct Preload {
    path: PathBuf,
    _memfd: Option<File>,
}

impl Preload {
    pub fn place() -> Result<Self> {
        ensure!(
            !LIBRARY.is_empty(),
            "this fdr was built without its preload library; build it with cargo"
        );
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let in_folder = cache
            .filter(|cache| cache.is_absolute())
            .and_then(|cache| in_private_folder(&cache.join("fdr")).ok());
        match in_folder {
            Some(path) => Ok(Self { path, _memfd: None }),
            None => {
                in_memory().context("cannot put the preload library in ~/.cache/fdr or in memory")
            }
        }
    }

    /// The value for `LD_PRELOAD`. What it holds already stays in front, as sanitizers demand.
    pub fn variable(&self) -> OsString {
        let mut value = env::var_os("LD_PRELOAD").unwrap_or_default();
        if !value.is_empty() {
            value.push(":");
        }
        value.push(&self.path);
        value
    }
}

fn in_private_folder(folder: &Path) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    // Under sudo, the home folder may be somebody else's, who could swap ours for theirs.
    let is_safe = |path: &Path| match fs::metadata(path) {
        Ok(found) => {
            [0, user].contains(&found.uid())
                && (found.mode() & 0o022 == 0 || found.mode() & 0o1000 != 0)
        }
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    };
    // The loader splits its list at spaces and colons, and expands what follows a dollar sign.
    let is_plain = !folder
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| b" :$".contains(byte));
    if !is_plain || !folder.ancestors().all(is_safe) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    let is_private = found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0;
    if !is_private
        || rustix::fs::statvfs(folder)?
            .f_flag
            .contains(StatVfsMountFlags::NOEXEC)
    {
        return Err(io::ErrorKind::PermissionDenied.into());
    }

    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(LIBRARY);
    let path = folder.join(format!("libfdr_runtime-{hash:016x}.so"));
    if !fs::read(&path).is_ok_and(|present| present == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(LIBRARY)?;
        file.persist(&path)?;
    }
    Ok(path)
}

fn in_memory() -> io::Result<Preload> {
    let mut file = File::from(rustix::fs::memfd_create(
        "fdr-runtime",
        MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
    )?);
    file.write_all(LIBRARY)?;
    rustix::fs::fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
    )?;
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into();
    Ok(Preload {
        path,
        _memfd: Some(file),
    })
}
