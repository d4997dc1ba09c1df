//! Names, lines and inlined frames for the addresses in stacks.
//!
//! A [`FrameTable`] is made once, for all the addresses that will be asked for. Names come from the
//! log, so it reads on any machine. Lines and inlined functions come from the DWARF of each module, if
//! a file of the recorded build is found.
//!
//! ```no_run
//! use fdr_analysis::frames::{FrameTable, Lookup};
//!
//! let logs = fdr_indexer::Log::open("run.fdr")?.into();
//! let table = FrameTable::of_samples(&logs, &Lookup::default())?;
//! for frame in logs.logs()[0].samples().flat_map(|sample| sample.frames.iter()) {
//!     for source in table.get(0, frame).into_iter().flat_map(|found| &found.sources) {
//!         println!("{} {:?}", table.functions().name(source.function), source.line);
//!     }
//! }
//! # Ok::<(), fdr_analysis::Error>(())
//! ```

mod allocator;
mod binaries;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fdr_indexer::{Frame, LogSet, Module};
pub use fdr_symbols::Line;
use fdr_symbols::{Code, Symbol, Symbols};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
pub(crate) use allocator::is_allocator;
use binaries::Binaries;
pub use binaries::{Missing, MissingBinary};

/// Where to look for DWARF, besides each module's recorded path.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Lookup {
    /// Binaries or debug files. Each serves the module with its build id; one that fits none is an error.
    pub binaries: Vec<PathBuf>,
    /// Folders with a `.build-id` tree, which are tried before `/usr/lib/debug`.
    pub debug_folders: Vec<PathBuf>,
}

/// A function in the source, and the line at which it stands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Source {
    /// An id in [`FrameTable::functions`].
    pub function: u32,
    /// Known only from DWARF.
    pub line: Option<Line>,
}

/// What is known of an address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolved {
    /// The function as machine code has it: an id in [`FrameTable::functions`].
    pub symbol: u32,
    /// Innermost first, and never empty. Each was inlined into the next.
    pub sources: Box<[Source]>,
}

/// The addresses of some logs' stacks, each resolved once.
#[derive(Clone, Debug, Default)]
pub struct FrameTable {
    /// For each log, indices into `resolved`.
    indices: Vec<FxHashMap<Frame, u32>>,
    resolved: Vec<Resolved>,
    functions: Symbols,
    /// By demangled name.
    ids: FxHashMap<Box<str>, u32>,
    /// Inlined Rust functions whose names have no path, by name and file.
    bare_ids: FxHashMap<(Box<str>, Arc<str>), u32>,
    missing: Vec<MissingBinary>,
}

/// The addresses in one module: for each, the logs that have it and what they call it.
type Addresses = BTreeMap<u64, Vec<(usize, Frame)>>;

impl FrameTable {
    /// Resolves the stacks of all samples.
    pub fn of_samples(logs: &LogSet, lookup: &Lookup) -> Result<Self, Error> {
        let frames = logs.logs().iter().enumerate().flat_map(|(index, log)| {
            let frames = log.samples().flat_map(|sample| sample.frames.iter());
            frames.map(move |frame| (index, frame))
        });
        Self::of(logs, frames, lookup)
    }

    /// Resolves `frames`, each of which comes with the index of its log. They may repeat.
    pub fn of(
        logs: &LogSet,
        frames: impl IntoIterator<Item = (usize, Frame)>,
        lookup: &Lookup,
    ) -> Result<Self, Error> {
        let mut distinct = vec![FxHashSet::default(); logs.logs().len()];
        frames
            .into_iter()
            .for_each(|(log, frame)| _ = distinct[log].insert(frame));

        // Logs and processes may give one module several ids.
        let mut by_module = BTreeMap::<_, (Option<&Module>, Addresses)>::new();
        for (index, (log, frames)) in logs.logs().iter().zip(distinct).enumerate() {
            let modules: FxHashMap<_, _> =
                log.modules().map(|module| (module.id, module)).collect();
            for frame in frames {
                let module = modules.get(&frame.module()).copied();
                let key = module
                    .map(|known| (&known.path, &known.build_id))
                    .ok_or((index, frame.module()));
                let (_, addresses) = by_module.entry(key).or_insert((module, Addresses::new()));
                addresses
                    .entry(frame.address())
                    .or_default()
                    .push((index, frame));
            }
        }

        let mut binaries = Binaries::open(logs, lookup)?;
        let mut table = Self {
            indices: vec![FxHashMap::default(); logs.logs().len()],
            ..Self::default()
        };
        for (module, addresses) in by_module.into_values() {
            let named: Vec<(u64, Option<&str>)> = addresses
                .iter()
                .map(|(&address, users)| {
                    let name = users
                        .iter()
                        .find_map(|&(log, frame)| logs.logs()[log].code_name(frame));
                    (address, name.map(|name| name.name.as_str()))
                })
                .collect();
            let found = module.map_or(Ok(Vec::new()), |module| binaries.look_up(module, &named))?;
            let mut found = found.into_iter();
            for ((address, name), users) in named.into_iter().zip(addresses.into_values()) {
                for (log, frame) in users {
                    table.indices[log].insert(frame, table.resolved.len() as u32);
                }
                table.add(module, address, name, found.next().unwrap_or_default());
            }
        }
        table.missing = binaries.missing;
        Ok(table)
    }

    fn add(&mut self, module: Option<&Module>, address: u64, in_log: Option<&str>, mut code: Code) {
        let outermost = code.scopes.pop();
        let (in_dwarf, line) = outermost.map_or((None, None), |scope| (scope.name, scope.line));
        let name = in_log.map(String::from).or(code.symbol).or(in_dwarf);
        let name =
            name.unwrap_or_else(|| match module.and_then(|module| module.path.file_name()) {
                Some(file) => format!("{}+{address:#x}", file.display()),
                None => format!("{address:#x}"),
            });
        let outermost = Source {
            function: self.function(original_of_clone(&name)),
            line,
        };
        let inlined = code.scopes.into_iter().filter_map(|scope| {
            Some(Source {
                function: self.inlined_function(&scope.name?, scope.line.as_ref()),
                line: scope.line,
            })
        });
        let sources = inlined.chain([outermost]).collect();
        let symbol = self.function(&name);
        self.resolved.push(Resolved { symbol, sources });
    }

    /// The id of the function with this name, which may be mangled.
    pub(crate) fn function(&mut self, raw_name: &str) -> u32 {
        if let Some(&id) = self.ids.get(raw_name) {
            return id;
        }
        let symbol = Symbol::new(raw_name);
        let next = self.functions.len() as u32;
        let id = *self.ids.entry(symbol.name().into()).or_insert(next);
        // So that no name is demangled twice.
        self.ids.insert(raw_name.into(), id);
        if id == next {
            self.functions.insert(id, symbol);
        }
        id
    }

    /// With line tables alone, rustc gives an inlined function only its last name, such as `new`.
    fn inlined_function(&mut self, raw_name: &str, line: Option<&Line>) -> u32 {
        let is_bare = !raw_name.starts_with("_ZN") && !raw_name.starts_with("_R");
        let Some(line) = line.filter(|line| is_bare && line.file.ends_with(".rs")) else {
            return self.function(raw_name);
        };
        let key = (raw_name.into(), Arc::clone(&line.file));
        *self.bare_ids.entry(key).or_insert_with(|| {
            let id = self.functions.len() as u32;
            self.functions.insert(id, Symbol::new(raw_name));
            id
        })
    }

    /// The id of the function with exactly this name, if an address lies in it.
    pub(crate) fn find(&self, name: &str) -> Option<u32> {
        self.ids.get(name).copied()
    }

    /// What is known of `frame` in the log at `log`, if the table was made for it.
    pub fn get(&self, log: usize, frame: Frame) -> Option<&Resolved> {
        Some(&self.resolved[self.index(log, frame)?])
    }

    /// Where `frame` stands in [`Self::resolved`].
    #[inline]
    #[doc(hidden)]
    pub fn index(&self, log: usize, frame: Frame) -> Option<usize> {
        Some(*self.indices.get(log)?.get(&frame)? as usize)
    }

    /// One item for each address that was looked up.
    #[doc(hidden)]
    pub fn resolved(&self) -> &[Resolved] {
        &self.resolved
    }

    /// The functions, numbered from 0. Those with the same demangled name are one, but
    /// for inlined Rust functions that have no path and lie in different files.
    ///
    /// An address that nothing names is a function of its own, such as `libc.so.6+0x2724a`.
    pub fn functions(&self) -> &Symbols {
        &self.functions
    }

    /// Whether [`Self::functions`] gives names demangled, which is the default.
    pub fn set_demangle(&mut self, demangle: bool) {
        self.functions.set_demangle(demangle);
    }

    /// The modules that have no lines and no inlined frames because no file of their build was found.
    pub fn missing(&self) -> &[MissingBinary] {
        &self.missing
    }
}

/// `parse` for `parse.cold` or `parse.isra.0`, which a compiler made of it.
fn original_of_clone(symbol: &str) -> &str {
    const KINDS: [&str; 10] = [
        "__part",
        "__uniq",
        "cold",
        "constprop",
        "eh",
        "isra",
        "llvm",
        "lto_priv",
        "part",
        "specialized",
    ];
    let mut dots = symbol.match_indices('.').map(|(at, _)| at);
    let suffix = dots.find(|&at| {
        let mut words = symbol[at + 1..].split('.');
        let is_number =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        at > 0
            && words.next().is_some_and(|word| KINDS.contains(&word))
            && words.all(|word| KINDS.contains(&word) || is_number(word))
    });
    &symbol[..suffix.unwrap_or(symbol.len())]
}
