//! Folders of logs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use fdr_indexer::{Archive, OpenError};

use super::cut::Matches;
use super::map_file::MapFile;
use super::open::{Input, Observer, is_dash, leave_out};
use super::options::{OpenOptions, Reads};
use crate::{Diagnostics, Error, Result};

/// The files that the arguments stand for.
pub struct Files {
    /// In the order of the arguments.
    pub paths: Vec<PathBuf>,
    /// Whether the arguments are anything but one file.
    pub is_archive: bool,
    /// The arguments, for messages.
    pub name: String,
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

impl Input {
    /// Replaces each folder among `arguments` by its files, but for the map.
    pub fn find(&self, arguments: &[PathBuf], diagnostics: &mut Diagnostics) -> Result<Files> {
        let is_folder = |path: &PathBuf| !is_dash(path) && path.is_dir();
        let map = self.map.as_ref().and_then(|map| map.canonicalize().ok());
        let mut paths = Vec::new();
        for argument in arguments {
            let at_argument = |cause| Error::Path {
                path: argument.clone(),
                cause,
            };
            if is_folder(argument) {
                let mut found = Vec::new();
                walk(argument, &mut found, diagnostics).map_err(at_argument)?;
                found.retain(|path| map.is_none() || path.canonicalize().ok() != map);
                paths.append(&mut found);
            } else {
                // A name that is mistyped is no bad file.
                if arguments.len() > 1 && !is_dash(argument) {
                    argument.metadata().map_err(at_argument)?;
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
    pub fn open_archive<'a>(
        &'a self,
        files: &Files,
        options: OpenOptions<'_>,
        observer: &'a dyn Observer,
        diagnostics: &mut Diagnostics,
    ) -> Result<Archive<'a>> {
        if !files.is_archive {
            return Ok(self
                .open(&files.paths, options, observer, diagnostics)?
                .into());
        }
        self.cut.check_times()?;
        let OpenOptions { mangled, reads, .. } = options;
        let map_file = Arc::new(MapFile::new(self.map.as_deref(), options));
        let gets_names = |path: &PathBuf| {
            self.open_briefly(path, observer)
                .is_ok_and(|mut log| map_file.name_stripped(&mut log))
        };
        let serves_otherwise = || reads != Reads::Calls || files.paths.iter().any(gets_names);
        let map = map_file.load(serves_otherwise)?;
        let names = Arc::clone(&map_file);
        let matches = Arc::new(Mutex::new(Matches::default()));
        let counter = Arc::downgrade(&matches);
        let open = move |path: &Path| -> Result<_, OpenError> {
            let mut log = self.open_briefly(path, observer)?;
            names.name_stripped(&mut log);
            if let Some((map, symbols)) = &map {
                log.use_map(map, symbols.clone());
            }
            log.symbols_mut().set_demangle(!mangled);
            if let Some(Ok(mut matches)) = counter.upgrade().as_ref().map(|matches| matches.lock())
            {
                self.cut.count(&log, &mut matches);
            }
            let filter = self.cut.filter(&log, reads);
            Ok(log.cut(&filter)?)
        };
        let left_out =
            |path: &Path, error: OpenError| leave_out(path, &error.to_string(), diagnostics);
        let Some(archive) = Archive::new(&files.paths, open, left_out) else {
            return Err(Error::NoReadableLog {
                paths: files.name.clone(),
            });
        };
        map_file.check_build()?;
        archive
            .outline()
            .logs()
            .iter()
            .for_each(|log| observer.kept(log));
        let matches = matches
            .lock()
            .map(|mut matches| std::mem::take(&mut *matches));
        self.cut.check(
            matches.unwrap_or_default(),
            archive.outline().symbols(),
            &files.name,
        )?;
        Ok(archive)
    }
}
