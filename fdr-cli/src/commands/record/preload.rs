//! Puts the recorder's library, which this binary carries, where the dynamic loader can load it.
//!
//! A folder comes first, because a daemon may outlive us and still run programs with our
//! `LD_PRELOAD`. A path into `/proc` would then lead nowhere, or to the next owner of our pid.
//! Nor could a child that has changed its user follow it.

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, SealFlags, StatVfsMountFlags};

use super::imports;

const LIBRARY: &[u8] = fdr_cdylib::include_cdylib!(fdr_runtime);
/// Where root puts the library if other users cannot reach its cache folder.
const SYSTEM_FOLDERS: [&str; 2] = ["/var/cache/fdr", "/run/fdr"];

/// The library's start holds its build id and its imports, which tell it from any other.
const NAMING_BYTES: usize = 64 << 10;

/// The library, at a path that stays valid for at least as long as this lives.
pub struct Preload {
    path: PathBuf,
    memfd: Option<File>,
}

impl Preload {
    pub fn place() -> Result<Self> {
        ensure!(
            !LIBRARY.is_empty(),
            "this fdr was built without its preload library; build it with cargo"
        );
        let relaxed = imports::relax(LIBRARY);
        let library = relaxed.as_deref().unwrap_or(LIBRARY);
        match folders()
            .iter()
            .find_map(|folder| in_folder(library, folder).ok())
        {
            Some(path) => Ok(Self { path, memfd: None }),
            None => in_memory(library)
                .context("cannot put the preload library in ~/.cache/fdr or in memory"),
        }
    }

    /// The folder that holds the library, unless that is in memory. Only this user can write to it.
    pub fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|_| self.memfd.is_none())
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

/// The folders to try, best first.
fn folders() -> Vec<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = (chosen.clone())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .filter(|cache| cache.is_absolute());
    let is_reachable = cache.as_deref().is_some_and(is_reachable_by_all);
    let own = cache.map(|cache| cache.join("fdr")).into_iter();
    let system = SYSTEM_FOLDERS.map(PathBuf::from).into_iter();
    // Only root's children can become other users.
    if !rustix::process::geteuid().is_root() || is_reachable && chosen.is_some() {
        own.collect()
    } else if is_reachable {
        own.chain(system).collect()
    } else {
        system.chain(own).collect()
    }
}

/// Whether every user may pass through as much of `path` as exists.
fn is_reachable_by_all(path: &Path) -> bool {
    let existing = path.ancestors().find_map(|part| part.canonicalize().ok());
    let is_open = |part: &Path| fs::metadata(part).is_ok_and(|found| found.mode() & 0o011 == 0o011);
    path.ancestors().filter(|part| part.exists()).all(is_open)
        && existing.is_some_and(|real| real.ancestors().all(is_open))
}

/// Creates `folder` and its parents, each with this mode whatever the umask.
fn create_folder(folder: &Path, mode: u32) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    (folder.parent()).map_or(Ok(()), |parent| create_folder(parent, mode))?;
    match DirBuilder::new().mode(mode).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode))),
    }
}

fn in_folder(library: &[u8], folder: &Path) -> io::Result<PathBuf> {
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
    create_folder(folder, if user == 0 { 0o711 } else { 0o700 })?;
    let found = fs::symlink_metadata(folder)?;
    let is_ours = found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0;
    if !is_ours
        || rustix::fs::statvfs(folder)?
            .f_flag
            .contains(StatVfsMountFlags::NOEXEC)
    {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    if found.mode() & 0o777 != 0o755 {
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }

    let hash = BuildHasherDefault::<DefaultHasher>::new()
        .hash_one((library.len(), &library[..library.len().min(NAMING_BYTES)]));
    let path = folder.join(format!("libfdr_runtime-{hash:016x}.so"));
    if !fs::read(&path).is_ok_and(|present| present == library) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(library)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        file.persist(&path)?;
    }
    Ok(path)
}

fn in_memory(library: &[u8]) -> io::Result<Preload> {
    let mut file = File::from(rustix::fs::memfd_create(
        "fdr-runtime",
        MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
    )?);
    file.write_all(library)?;
    rustix::fs::fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
    )?;
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into();
    Ok(Preload {
        path,
        memfd: Some(file),
    })
}
