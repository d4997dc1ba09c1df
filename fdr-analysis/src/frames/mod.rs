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
mod duplicate_names;
mod recorder;
mod site;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fdr_demangle::{is_mangled, is_rust_symbol, original_of_clone};
use fdr_indexer::{Frame, Frames, LogSet, Module};
pub use fdr_symbols::Line;
use fdr_symbols::{Symbol, Symbols};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
pub(crate) use allocator::is_allocator;
use binaries::Binaries;
pub use binaries::{Missing, MissingBinary};
use duplicate_names::{DuplicateName, Place};
pub(crate) use recorder::is_recorder;
use site::{Site, SiteFunction};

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
    /// By name, mangled or not, and then by what tells those of one name apart.
    ids: FxHashMap<Box<str>, FxHashMap<Place, u32>>,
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
        let (mut sites, mut builds) = (Vec::new(), FxHashMap::default());
        for (number, (module, addresses)) in by_module.into_values().enumerate() {
            // Copies of one build hold the same functions.
            let build_id = module.map(|it| &it.build_id).filter(|id| !id.is_empty());
            let number = build_id.map_or(number, |id| *builds.entry(id).or_insert(number));
            let in_log = |users: &[(usize, Frame)]| {
                (users.iter()).find_map(|&(log, frame)| logs.logs()[log].code_name(frame))
            };
            let named: Vec<(u64, Option<&str>)> = addresses
                .iter()
                .map(|(&address, users)| (address, in_log(users).map(|it| it.name.as_str())))
                .collect();
            let found = module.map_or(Ok(Vec::new()), |module| binaries.look_up(module, &named))?;
            let mut found = found.into_iter();
            for (address, users) in addresses {
                for &(log, frame) in &users {
                    table.indices[log].insert(frame, sites.len() as u32);
                }
                let code = found.next().unwrap_or_default();
                let logs = users.iter().map(|&(log, _)| log).collect();
                sites.push(Site::new(
                    (number, module),
                    address,
                    in_log(&users),
                    code,
                    logs,
                ));
            }
        }
        table.add(sites);
        table.missing = binaries.missing;
        Ok(table)
    }

    /// Numbers the functions at `sites`, which become [`Self::resolved`].
    fn add(&mut self, mut sites: Vec<Site>) {
        // gcc gives a C++ function that is local to its file no mangled name, but its symbol has one.
        let symbols = FxHashMap::from_iter(sites.iter().filter_map(|site| {
            let outermost = site.functions.last()?;
            let key = (site.in_dwarf.clone()?, outermost.origin.definition.clone()?);
            (!is_mangled(&key.0) && is_mangled(&outermost.name))
                .then(|| (key, outermost.name.clone()))
        }));
        let mut same_name = FxHashMap::<String, DuplicateName>::default();
        for site in &mut sites {
            for function in &mut site.functions {
                let key =
                    (function.origin.definition.clone()).map(|at| (function.name.clone(), at));
                if let Some(symbol) = key.and_then(|key| symbols.get(&key)) {
                    function.name.clone_from(symbol);
                }
                if !is_rust_symbol(&function.name) {
                    let known = same_name.entry(function.name.clone()).or_default();
                    (site.logs.iter()).for_each(|&log| known.add(function.origin.clone(), log));
                }
            }
        }
        let places = same_name.into_iter().map(|(name, it)| (name, it.places()));
        let places = FxHashMap::from_iter(places);
        for site in sites {
            let (mut sources, mut place) = (Vec::new(), Place::Anywhere);
            let inlined = site.functions.len() - 1;
            for (index, SiteFunction { name, line, origin }) in
                site.functions.into_iter().enumerate()
            {
                place = match &line {
                    // With line tables alone, rustc gives an inlined function only its last name, such as `new`.
                    Some(line)
                        if index < inlined && !is_mangled(&name) && line.file.ends_with(".rs") =>
                    {
                        Place::File(Arc::clone(&line.file))
                    }
                    _ => (places.get(&name))
                        .map_or(Place::Anywhere, |places| places[&origin].clone()),
                };
                let function = self.function_at(&name, place.clone());
                sources.push(Source { function, line });
            }
            self.add_resolved(&site.symbol, place, sources);
        }
    }

    fn add_resolved(&mut self, symbol: &str, place: Place, sources: Vec<Source>) {
        let symbol = match sources.last() {
            Some(outermost) if original_of_clone(symbol) == symbol => outermost.function,
            _ => self.function_at(symbol, place),
        };
        let sources = sources.into();
        self.resolved.push(Resolved { symbol, sources });
    }

    /// The id of the only function with this name, which may be mangled.
    pub(crate) fn function(&mut self, raw_name: &str) -> u32 {
        self.function_at(raw_name, Place::Anywhere)
    }

    fn function_at(&mut self, raw_name: &str, place: Place) -> u32 {
        if let Some(&id) = self.ids.get(raw_name).and_then(|ids| ids.get(&place)) {
            return id;
        }
        let symbol = Symbol::new(raw_name);
        let next = self.functions.len() as u32;
        let same_name = self.ids.entry(symbol.name().into()).or_default();
        let id = *same_name.entry(place.clone()).or_insert(next);
        // So that no name is demangled twice.
        self.ids
            .entry(raw_name.into())
            .or_default()
            .insert(place, id);
        if id == next {
            self.functions.insert(id, symbol);
        }
        id
    }

    /// The ids of the functions with exactly this name, in which an address lies.
    pub(crate) fn find(&self, name: &str) -> impl Iterator<Item = u32> + use<'_> {
        self.ids
            .get(name)
            .into_iter()
            .flat_map(|ids| ids.values().copied())
    }

    /// What is known of `frame` in the log at `log`, if the table was made for it.
    pub fn get(&self, log: usize, frame: Frame) -> Option<&Resolved> {
        Some(&self.resolved[self.index(log, frame)?])
    }

    /// The functions of a stack, outermost first, and with those that were inlined unless `no_inline`.
    pub fn stack(&self, log: usize, frames: Frames<'_>, no_inline: bool) -> Vec<u32> {
        let mut stack = Vec::with_capacity(frames.iter().len() + 1);
        for resolved in frames.iter().rev().filter_map(|frame| self.get(log, frame)) {
            if no_inline {
                stack.push(resolved.symbol);
            } else {
                stack.extend(resolved.sources.iter().rev().map(|source| source.function));
            }
        }
        stack
    }

    /// Where `frame` stands in [`Self::resolved`].
    #[inline]
    pub(crate) fn index(&self, log: usize, frame: Frame) -> Option<usize> {
        Some(*self.indices.get(log)?.get(&frame)? as usize)
    }

    /// One item for each address that was looked up.
    pub fn resolved(&self) -> &[Resolved] {
        &self.resolved
    }

    /// The functions, numbered from 0. Those with the same demangled name are one, unless they are
    /// defined in different files or, without DWARF, are different symbols.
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
