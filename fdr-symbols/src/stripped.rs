//! Names the functions that a log knows only as `app+0x11d0`, from files that still have their symbols.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::code_file::CodeFile;
use crate::elf::Functions;
use crate::error::Error;
use crate::symbol::Symbol;
use crate::symbols::Symbols;

/// Names the functions that were stripped when they were recorded, in any number of logs.
///
/// A module's symbols come from the given binary if that has the module's build id, or else from a `.build-id` folder.
/// Where a log has no build id, the two file names must agree up to their first dot, and a function must start at each
/// of the addresses.
pub struct StrippedNames {
    binary: Option<CodeFile>,
    /// The binary's, read when first needed.
    functions: OnceLock<Functions>,
    folders: Vec<PathBuf>,
    verdict: Mutex<Verdict>,
}

/// What the logs so far say of the binary.
enum Verdict {
    NoLogYet,
    /// Each was recorded from another file, and this says why for the first.
    Refused(String),
    /// It may serve one of them.
    Accepted,
}

/// The nameless functions of one module: their ids and addresses.
#[derive(Default)]
struct Nameless {
    file_name: String,
    functions: Vec<(u32, u64)>,
}

/// A build id or, for want of one, the stem of a file's name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ModuleKey {
    Build(Vec<u8>),
    Stem(String),
}

/// `app` for `app`, `app.debug` and `app.so.1`.
fn stem(file_name: &str) -> &str {
    file_name.split('.').next().unwrap_or_default()
}

fn nameless_modules(symbols: &Symbols) -> BTreeMap<ModuleKey, Nameless> {
    let mut modules = BTreeMap::<_, Nameless>::new();
    for (id, symbol) in symbols.iter() {
        if let Some((file_name, address)) = symbol.raw_name().rsplit_once("+0x")
            && let Ok(address) = u64::from_str_radix(address, 16)
        {
            let key = match symbol.build_id() {
                [] => ModuleKey::Stem(stem(file_name).into()),
                build_id => ModuleKey::Build(build_id.into()),
            };
            let module = modules.entry(key).or_default();
            file_name.clone_into(&mut module.file_name);
            module.functions.push((id, address));
        }
    }
    modules
}

impl Nameless {
    /// The symbols of those functions that start where one in `file` does.
    fn symbols(&self, file: &Functions) -> Vec<(u32, Symbol)> {
        let symbol = |&(id, address): &(u32, u64)| {
            let function = file.table.function_at(address)?;
            (function.address == address).then(|| (id, Symbol::new(function.name)))
        };
        self.functions.iter().filter_map(symbol).collect()
    }
}

impl StrippedNames {
    /// Takes names from `binary`, unless it is no plain ELF file, and from the `.build-id` trees in `folders` and in
    /// `/usr/lib/debug`.
    pub fn new(binary: Option<&Path>, folders: &[PathBuf]) -> Self {
        Self {
            binary: binary.and_then(|path| CodeFile::open(path).ok()),
            functions: OnceLock::new(),
            folders: folders.to_vec(),
            verdict: Mutex::new(Verdict::NoLogYet),
        }
    }

    /// Names one log's functions, and returns whether the binary is one of their modules.
    ///
    /// `sampled` are the build ids of the modules in the log's stacks. A binary that is one of those is never refused.
    pub fn apply(&self, symbols: &mut Symbols, sampled: &[Vec<u8>]) -> bool {
        let fits = self.binary.as_ref().is_some_and(|binary| {
            let fit = self.name_from_binary(binary, symbols);
            let mut verdict = self.verdict.lock().unwrap_or_else(PoisonError::into_inner);
            match (&fit, &*verdict) {
                (Ok(_), _) => *verdict = Verdict::Accepted,
                _ if sampled.iter().any(|id| id == binary.build_id()) => {
                    *verdict = Verdict::Accepted
                }
                (Err(cause), Verdict::NoLogYet) => *verdict = Verdict::Refused(cause.clone()),
                (Err(_), _) => {}
            }
            fit == Ok(true)
        });
        for (key, module) in nameless_modules(symbols) {
            if let ModuleKey::Build(build_id) = key
                && let Some(file) = CodeFile::of_build(&build_id, &self.folders)
            {
                symbols.extend(module.symbols(&file.functions(&[])));
            }
        }
        fits
    }

    /// Fails if every log so far has nameless functions, and the binary is of another build or stripped itself.
    pub fn check(&self) -> Result<(), Error> {
        match &*self.verdict.lock().unwrap_or_else(PoisonError::into_inner) {
            Verdict::Refused(cause) => Err(Error::WrongBinary {
                cause: cause.clone(),
            }),
            _ => Ok(()),
        }
    }

    /// Returns whether `binary` is a module of the log, or why it is refused.
    fn name_from_binary(&self, binary: &CodeFile, symbols: &mut Symbols) -> Result<bool, String> {
        // LLVM's logs have no names, so the symbol table need not be read.
        if symbols.is_empty() {
            return Ok(false);
        }
        let file = self
            .functions
            .get_or_init(|| binary.functions(&self.folders));
        let own_name = binary
            .path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let modules = nameless_modules(symbols);
        let keys = [
            ModuleKey::Build(binary.build_id().into()),
            ModuleKey::Stem(stem(&own_name).into()),
        ];
        if let Some((key, module)) = keys.iter().find_map(|key| modules.get_key_value(key)) {
            let named = module.symbols(file);
            if matches!(key, ModuleKey::Build(_)) && !file.is_stripped
                || named.len() == module.functions.len()
            {
                symbols.extend(named);
                return Ok(true);
            }
            return match (file.is_stripped, file.has_sleds) {
                // It is still an instrumentation map.
                (true, true) => Ok(false),
                (true, false) => Err("it is stripped".into()),
                (false, _) => Err(format!(
                    "it is of another build: its functions are not where the recorded {} had them",
                    module.file_name
                )),
            };
        }
        // It may be another module of the log, whose functions have their names. But a file with the name of a
        // stripped module is meant for that one.
        let same_stem = (modules.iter()).find(|(_, it)| stem(&it.file_name) == stem(&own_name));
        let names: HashSet<_> = symbols.iter().map(|(_, it)| it.raw_name()).collect();
        if same_stem.is_none() && file.table.names().any(|name| names.contains(&*name)) {
            return Ok(true);
        }
        match same_stem.or(modules.first_key_value()) {
            Some((ModuleKey::Build(build_id), module)) => Err(format!(
                "it is of another build: {}",
                binary.describe_mismatch(&module.file_name, build_id)
            )),
            Some((ModuleKey::Stem(stem), module)) if !file.has_sleds => Err(format!(
                "the log has no build id for {}, so the file's name must be `{stem}` up to its first dot",
                module.file_name
            )),
            _ => Ok(false),
        }
    }
}
