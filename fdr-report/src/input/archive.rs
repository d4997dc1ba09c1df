//! Folders of logs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use fdr_indexer::{Archive, OpenError, Warning, WarningKind};

use super::cut::Census;
use super::{CallsFlags, Naming, Reads, changes, is_dash};
use crate::diagnostics::Diagnostics;

/// The files that the arguments stand for.
pub struct Files {
    pub paths: Vec<PathBuf>,
    /// Whether the arguments are anything but one file.
    pub is_archive: bool,
    /// The arguments, for messages.
    pub name: String,
}

/// Warns that the result lacks `path`.
pub(super) fn leave_out(path: &Path, error: &str, diagnostics: &mut Diagnostics) {
    let name = path.display().to_string();
    let cause = error.strip_prefix(&format!("{name}: ")).unwrap_or(error);
    let warning = Warning::new(WarningKind::Unreadable, None, format!("left out: {cause}"));
    diagnostics.warn(&name, [warning]);
}

/// Adds the files under `folder` in the order of their names. Links to folders could lead in circles.
fn walk(folder: &Path, paths: &mut Vec<PathBuf>, diagnostics: &mut Diagnostics) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    for path in entries {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        if name.starts_with(b".") || name.ends_with(b".parquet") {
            continue;
        }
        match path.metadata() {
            Ok(found) if found.is_file() => paths.push(path),
            Ok(found) if found.is_dir() && !path.is_symlink() => {
                if let Err(error) = walk(&path, paths, diagnostics) {
                    leave_out(&path, &error.to_string(), diagnostics);
                }
            }
            Ok(found) if found.is_dir() => {
                leave_out(&path, "links to folders are not followed", diagnostics)
            }
            Ok(_) => leave_out(&path, "this is no regular file", diagnostics),
            Err(error) => leave_out(&path, &error.to_string(), diagnostics),
        }
    }
    Ok(())
}

impl CallsFlags {
    /// Replaces each folder among `arguments` by its files, but for the map.
    pub fn find(&self, arguments: &[PathBuf], diagnostics: &mut Diagnostics) -> Result<Files> {
        let is_folder = |path: &PathBuf| !is_dash(path) && path.is_dir();
        let map = self.map.as_ref().and_then(|map| map.canonicalize().ok());
        let mut paths = Vec::new();
        for argument in arguments {
            let name = || argument.display().to_string();
            if is_folder(argument) {
                let mut found = Vec::new();
                walk(argument, &mut found, diagnostics).with_context(name)?;
                found.retain(|path| map.is_none() || path.canonicalize().ok() != map);
                paths.append(&mut found);
            } else {
                // A name that is mistyped is no bad file.
                if arguments.len() > 1 && !is_dash(argument) {
                    argument.metadata().with_context(name)?;
                }
                paths.push(argument.clone());
            }
        }
        let name = match arguments {
            [only] => only.display().to_string(),
            all => format!("{} paths", all.len()),
        };
        let is_archive = arguments.len() > 1 || arguments.iter().any(is_folder);
        Ok(Files {
            paths,
            is_archive,
            name,
        })
    }

    /// [`Self::open`] for any number of logs. Among several, one that cannot be opened is only a warning.
    pub fn open_archive(
        &self,
        files: &Files,
        naming: Naming<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Archive<'_>> {
        if !files.is_archive {
            return Ok(self.open(&files.paths, naming, diagnostics)?.into());
        }
        self.cut.check_times()?;
        let Naming {
            locations,
            mangled,
            reads,
            ..
        } = naming;
        let gets_names = |path: &PathBuf| {
            (self.clock.open_briefly(path)).is_ok_and(|mut log| self.name_stripped(&mut log))
        };
        let serves_otherwise = || reads != Reads::Calls || files.paths.iter().any(gets_names);
        let map = self.common_map(locations, serves_otherwise)?;
        let census = Arc::new(Mutex::new(Census::default()));
        let counter = Arc::downgrade(&census);
        let open = move |path: &Path| -> Result<_, OpenError> {
            let mut log = self.clock.open_briefly(path)?;
            self.name_stripped(&mut log);
            if let Some((map, symbols)) = &map {
                log.use_map(map, symbols.clone());
            }
            log.symbols_mut().set_demangle(!mangled);
            if let Some(Ok(mut census)) = counter.upgrade().as_ref().map(|census| census.lock()) {
                self.cut.count(&log, &mut census);
            }
            let filter = self.cut.filter(&log, reads);
            Ok(log.cut(&filter)?)
        };
        let left_out =
            |path: &Path, error: OpenError| leave_out(path, &error.to_string(), diagnostics);
        let Some(archive) = Archive::new(&files.paths, open, left_out) else {
            bail!("{}: there is no log that can be read", files.name);
        };
        archive.outline().logs().iter().for_each(changes::watch);
        let census = census.lock().map(|mut census| std::mem::take(&mut *census));
        self.cut.check(
            census.unwrap_or_default(),
            archive.outline().symbols(),
            &files.name,
        )?;
        Ok(archive)
    }
}
