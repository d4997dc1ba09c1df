//! Finds a file of the recorded build for each module, and refuses any other.

use std::fmt;
use std::io::ErrorKind;
use std::path::PathBuf;

use fdr_indexer::{Log, LogSet, Module};
use fdr_symbols::{Code, CodeFile};

use super::Lookup;
use crate::Error;

/// Why the file at a module's recorded path does not serve.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing {
    /// There is none, as is normal on another machine.
    NotFound,
    /// It cannot be read, for this reason.
    Unreadable(String),
    /// It is from another build, and differs in this way.
    OtherBuild(String),
}

/// A module for which no file was found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingBinary {
    /// Where it was recorded.
    pub path: PathBuf,
    /// What is there now.
    pub why: Missing,
}

impl fmt::Display for MissingBinary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match &self.why {
            Missing::NotFound => write!(f, "{path} is not there"),
            Missing::Unreadable(cause) => write!(f, "{path} cannot be read: {cause}"),
            Missing::OtherBuild(cause) => write!(f, "{path} is refused: {cause}"),
        }
    }
}

pub(super) struct Binaries<'a> {
    /// Each with the modules that it serves.
    given: Vec<(CodeFile, Vec<&'a Module>)>,
    folders: &'a [PathBuf],
    pub missing: Vec<MissingBinary>,
}

impl<'a> Binaries<'a> {
    pub(super) fn open(logs: &'a LogSet, lookup: &'a Lookup) -> Result<Self, Error> {
        let mut modules: Vec<&Module> = logs.logs().iter().flat_map(Log::modules).collect();
        // A file that has no module's name is more likely meant for a program than for a library.
        modules.sort_by_cached_key(|module| {
            let name = module
                .path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            name.ends_with(".so") || name.contains(".so.") || !module.path.is_absolute()
        });
        let open = |path: &PathBuf| {
            let file = CodeFile::open(path).map_err(|cause| Error::Binary {
                path: path.clone(),
                cause,
            })?;
            let served = served_by(&file, &modules).map_err(|cause| Error::OtherBuild {
                path: path.clone(),
                cause,
            })?;
            Ok((file, served))
        };
        Ok(Self {
            given: lookup
                .binaries
                .iter()
                .map(open)
                .collect::<Result<_, Error>>()?,
            folders: &lookup.debug_folders,
            missing: Vec::new(),
        })
    }

    /// Looks up addresses, each given with its name in the log. Gives nothing if no file serves.
    pub(super) fn look_up(
        &mut self,
        module: &Module,
        named: &[(u64, Option<&str>)],
    ) -> Result<Vec<Code>, Error> {
        if let Some((file, _)) = self
            .given
            .iter()
            .find(|(_, served)| served.contains(&module))
        {
            let path = file.path().to_owned();
            return self
                .read(file, module, named)
                .map_err(|cause| Error::OtherBuild { path, cause });
        }
        let why = match CodeFile::open(&module.path) {
            Ok(file) => match self.read(&file, module, named) {
                Ok(found) => return Ok(found),
                Err(cause) => Missing::OtherBuild(cause),
            },
            Err(fdr_symbols::Error::Io(error)) if error.kind() == ErrorKind::NotFound => {
                Missing::NotFound
            }
            Err(error) => Missing::Unreadable(error.to_string()),
        };
        if let Some(file) = CodeFile::of_build(&module.build_id, self.folders) {
            return Ok(self.read(&file, module, named).unwrap_or_default());
        }
        // The kernel's vDSO has a name, but never had a file. Nor had the recorder, if it was loaded from memory.
        let is_recorder = (module.path.to_string_lossy()).starts_with("/memfd:fdr-runtime");
        if module.path.is_absolute() && !is_recorder || why != Missing::NotFound {
            self.missing.push(MissingBinary {
                path: module.path.clone(),
                why,
            });
        }
        Ok(Vec::new())
    }

    /// Fails with the way in which `file` differs from `module`.
    fn read(
        &self,
        file: &CodeFile,
        module: &Module,
        named: &[(u64, Option<&str>)],
    ) -> Result<Vec<Code>, String> {
        if file.build_id() != module.build_id {
            return Err(other_id(file, module));
        }
        let addresses: Vec<u64> = named.iter().map(|&(address, _)| address).collect();
        let found = file.look_up(&addresses, self.folders);
        // Without a build id, only the names can tell. A few differ anyway, where a function has two.
        let both = named
            .iter()
            .zip(&found)
            .filter_map(|((_, name), code)| name.zip(code.symbol.as_deref()));
        let other: Vec<_> = both
            .clone()
            .filter(|(recorded, here)| recorded != here)
            .collect();
        match other.first() {
            Some((recorded, here))
                if module.build_id.is_empty() && other.len() * 4 > both.count() =>
            {
                Err(format!(
                    "it has no build id, and it has {here} where the log has {recorded}"
                ))
            }
            _ => Ok(found),
        }
    }
}

/// The modules that a given file is a copy of, or else why there are none.
fn served_by<'a>(file: &CodeFile, modules: &[&'a Module]) -> Result<Vec<&'a Module>, String> {
    let has_name = |module: &&&Module| module.path.file_name() == file.path().file_name();
    let mut served = modules.to_vec();
    served.retain(|module| module.build_id == file.build_id());
    if file.build_id().is_empty() {
        let likeliest = served.iter().find(has_name).or(served.first()).copied();
        served.retain(|module| Some(&module.path) == likeliest.map(|module| &module.path));
    }
    match modules.iter().find(has_name).or(modules.first()) {
        Some(module) if served.is_empty() => Err(other_id(file, module)),
        _ => Ok(served),
    }
}

fn other_id(file: &CodeFile, module: &Module) -> String {
    let name = module.path.file_name().unwrap_or_default();
    file.describe_mismatch(&name.to_string_lossy(), &module.build_id)
}
