//! What previous runs have left beside a log: their snapshots, and the logs of their crashes.
//!
//! The latest that were set aside have `.old` added to their names. Those before them have `.old.1`, `.old.2`
//! and so on, the oldest first. A file counts only if it has both the name and the content of one of ours.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use fdr_format::{Extension, Header, Record};
use fdr_ring::settings::SnapshotSettings;

/// The reasons of numbered snapshots start with one of these, and no other log's does.
pub(super) const BY_RULE: &str = "by rule ";
pub(super) const BY_HAND: &str = "by hand";
/// The reason of a log from `fdr recover`.
pub const RECOVERED: &str = "recovered from its ring";
const STREAMED: &str = "stream";
/// A stream gives its reason before its end is known, so this extended attribute says that the end was clean.
const CLEAN_END: &str = "user.fdr.clean_end";
/// These ask a program to end, as systemd sees it too.
const CLEAN_SIGNALS: [&str; 4] = ["SIGHUP", "SIGINT", "SIGTERM", "SIGPIPE"];
/// The generation of a name that ends in `.old`.
pub(super) const LATEST: u64 = u64::MAX;

const SMALL_BYTES: u64 = 64 << 10;

/// A snapshot or a crash log on disk.
pub(super) struct Found {
    pub path: PathBuf,
    /// A crash log has none.
    pub number: Option<u64>,
    /// If it has been set aside.
    pub generation: Option<u64>,
    pub bytes: u64,
}

/// What [`set_aside_previous_run`] did.
#[derive(Default)]
pub struct SetAside {
    /// How many snapshots it renamed.
    pub snapshots: u64,
    /// The new name of the log, if it was that of a crash.
    pub crash_log: Option<PathBuf>,
    /// How many older files had no more room.
    pub deleted: u64,
}

/// `run.1.fdr` for `run.fdr`.
pub(super) fn numbered(log: &Path, number: u64) -> PathBuf {
    let mut extension = OsString::from(format!("{number}."));
    extension.push(log.extension().unwrap_or("fdr".as_ref()));
    log.with_extension(extension)
}

/// The name that a file was written under, and its generation.
fn split_generation(path: &Path) -> (PathBuf, Option<u64>) {
    let without_old = |path: &Path| (path.extension()? == "old").then(|| path.with_extension(""));
    if let Some(name) = without_old(path) {
        return (name, Some(LATEST));
    }
    match number_at_end(path).zip(without_old(&path.with_extension(""))) {
        Some((generation, name)) => (name, Some(generation)),
        None => (path.into(), None),
    }
}

fn number_at_end(path: &Path) -> Option<u64> {
    path.extension()?.to_str()?.parse().ok()
}

/// The snapshots and crash logs of `log`, itself included.
pub(super) fn find(log: &Path) -> Vec<Found> {
    let recognise = |path: PathBuf| {
        let (name, generation) = match path.file_name() == log.file_name() {
            true => (path.clone(), None),
            false => split_generation(&path),
        };
        let number = if name.file_name() == log.file_name() {
            None
        } else {
            let number = number_at_end(&name.with_extension(""))?;
            (numbered(log, number).file_name() == name.file_name()).then_some(Some(number))?
        };
        // A link stays where it is.
        let bytes = path
            .symlink_metadata()
            .ok()
            .filter(|it| it.is_file())?
            .len();
        // A crash loop leaves thousands of these. They are never renamed, and are read before they are deleted.
        let may_wait = generation.is_some_and(|it| it != LATEST) && bytes <= SMALL_BYTES;
        let is_ours = match number {
            _ if may_wait => true,
            Some(_) => is_numbered_snapshot(&path),
            None => is_crash_log(&path),
        };
        is_ours.then_some(Found {
            path,
            number,
            generation,
            bytes,
        })
    };
    let folder = log.parent().filter(|folder| *folder != Path::new(""));
    let entries = fs::read_dir(folder.unwrap_or(".".as_ref()));
    (entries.into_iter().flatten().flatten())
        .filter_map(|entry| recognise(entry.path()))
        .collect()
}

/// Frees the names that a new run needs: that of the log, if it holds a crash, and without a disk budget those of
/// the snapshots. Under a budget, it is left to the rotation to delete what does not fit.
pub fn set_aside_previous_run(settings: &SnapshotSettings) -> SetAside {
    let mut found = find(&settings.path);
    if settings.disk_budget.is_some() {
        found.retain(|it| it.number.is_none());
    }
    set_aside(&settings.path, found, settings.bytes_limit())
}

/// Frees the name `log`, if it holds a crash. The earlier crash logs stay within `max_bytes`.
pub fn set_aside_crash_log(log: &Path, max_bytes: u64) -> SetAside {
    let mut found = find(log);
    found.retain(|it| it.number.is_none());
    set_aside(log, found, max_bytes)
}

fn set_aside(log: &Path, found: Vec<Found>, max_bytes: u64) -> SetAside {
    let mut done = SetAside::default();
    let (mut older, newest): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|it| it.generation.is_some());
    if newest.is_empty() {
        return done;
    }
    older.sort_by_key(|it| (it.generation, it.number.is_none(), it.number));
    let generations = older.iter().filter_map(|it| it.generation);
    let generation = generations.filter(|&it| it != LATEST).max().unwrap_or(0) + 1;
    let mut used: u64 = older.iter().chain(&newest).map(|it| it.bytes).sum();
    for old in older {
        if used > max_bytes && !may_delete(&old.path) {
            used -= old.bytes;
        } else if used > max_bytes && fs::remove_file(&old.path).is_ok() {
            used -= old.bytes;
            done.deleted += 1;
        } else if old.generation == Some(LATEST) {
            move_to_generation(&old.path, &old.path, generation);
        }
    }
    for Found { path, number, .. } in newest {
        let path = log.with_file_name(path.file_name().unwrap_or_default());
        let old = path.with_added_extension("old");
        let moved = match old.symlink_metadata() {
            // It is somebody else's.
            Ok(_) => move_to_generation(&path, &old, generation + 1),
            Err(_) => fs::rename(&path, &old).ok().map(|()| old),
        };
        match number {
            Some(_) => done.snapshots += u64::from(moved.is_some()),
            None => done.crash_log = moved,
        }
    }
    done
}

/// Renames `path` to `old` with the first free number from `generation` on.
fn move_to_generation(path: &Path, old: &Path, generation: u64) -> Option<PathBuf> {
    let mut names = (generation..LATEST).map(|it| old.with_added_extension(it.to_string()));
    let name = names.find(|name| name.symlink_metadata().is_err())?;
    fs::rename(path, &name).ok().map(|()| name)
}

/// Tells later runs how the run of the stream at `path` has ended. Without this note, they keep it.
pub fn note_end_of_stream(path: &Path, ending: &str) {
    if !tells_of_crash(ending) {
        let _ = rustix::fs::setxattr(path, CLEAN_END, b"1", rustix::fs::XattrFlags::empty());
    }
}

/// Whether the run of this log has failed, or may have.
pub fn is_crash_log(path: &Path) -> bool {
    reason(path).is_some_and(|reason| match &*reason {
        STREAMED => rustix::fs::getxattr(path, CLEAN_END, &mut [0u8; 1]).is_err(),
        _ => tells_of_crash(&reason),
    })
}

fn tells_of_crash(reason: &str) -> bool {
    if let Some((_, signal)) = reason.rsplit_once(" was killed by ") {
        !CLEAN_SIGNALS.contains(&signal)
    } else if let Some((_, status)) = reason.rsplit_once(" exited with status ") {
        status != "0"
    } else {
        reason == RECOVERED || reason.ends_with(" ended") || reason.starts_with("panicked at ")
    }
}

pub(super) fn may_delete(path: &Path) -> bool {
    is_numbered_snapshot(path) || is_crash_log(path)
}

fn is_numbered_snapshot(path: &Path) -> bool {
    reason(path).is_some_and(|reason| reason.starts_with(BY_RULE) || reason.starts_with(BY_HAND))
}

/// Why the log at `path` was written, if it is one of ours.
fn reason(path: &Path) -> Option<String> {
    let mut head = Vec::new();
    path.is_file()
        .then(|| File::open(path)?.take(8192).read_to_end(&mut head))?
        .ok()?;
    let mut rest = head.get(Header::SIZE..)?;
    loop {
        let record = Record::parse(rest, 0, 5).ok()?;
        if let Record::CustomEvent { payload, .. } = record
            && let Some(Ok(Extension::LogStart { reason, .. })) = Extension::parse(payload)
        {
            return Some(String::from_utf8_lossy(reason).into_owned());
        }
        rest = rest.get(record.size()..)?;
    }
}
