//! The one resolver: names the functions of calls and the code of samples, from the files of their modules.

mod files;
mod kept;
mod spellings;
mod stripped;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fdr_demangle::abridge;
use fdr_elf::{Elf, Symbols, WRITER_SECTION};
use fdr_format::extension::Frame;
use fdr_ring::pattern::Pattern;
use fdr_ring::snapshot::{CodeName, Resolver};
use fdr_ring::{Labels, MAX_TEXT_BYTES, ModuleEntry, Placeholder, Ring};
use files::{Description, Found};
pub(crate) use files::{before_deletion, own_vdso};
use kept::KeptFiles;
use object::ReadCache;
pub use spellings::Matcher;

use crate::procfs::RingIdentity;

/// What stands for the path of the kernel's module, which has no file.
pub const VDSO: &CStr = c"[vdso]";
/// The name of every function that neither a symbol nor a table for unwinding tells of.
const UNKNOWN: &str = "(unknown function)";
/// Beyond this, the tables are dropped, and read again when they are needed.
const MAX_BYTES: usize = 256 << 20;

/// Reads each file when it is first asked about.
pub struct Names<'a> {
    ring: Ring<'a>,
    identity: RingIdentity,
    /// By a module's first id, its file from when it was announced until it has been read.
    held: Mutex<HashMap<u32, Found>>,
    kept: Mutex<KeptFiles>,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    files: HashMap<Description, Option<Arc<Symbols>>>,
    labels: HashMap<u16, Option<Arc<Symbols>>>,
    /// By their first ids.
    modules: BTreeMap<u32, Option<Arc<Functions>>>,
    bytes: usize,
}

/// A module's functions, in the order of their ids.
struct Functions {
    symbols: Arc<Symbols>,
    /// Whether the program could read them too.
    is_the_programs: bool,
    file_name: String,
    addresses: Vec<u64>,
    /// Those that follow, which have only names.
    others: Vec<String>,
}

impl Functions {
    fn name(&self, index: usize) -> Option<Cow<'_, str>> {
        let Some(&address) = self.addresses.get(index) else {
            return self.others.get(index - self.addresses.len()).map(Cow::from);
        };
        let nameless = || format!("{}+{address:#x}", self.file_name).into();
        Some((self.symbols.function_at(address)).map_or_else(nameless, |(.., name)| name))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn describe(module: ModuleEntry) -> Option<Description> {
    let [build_id, stamp, path] = module.texts()?;
    Some(Description {
        path,
        build_id,
        stamp,
    })
}

impl<'a> Names<'a> {
    /// `file` is the ring's.
    pub fn new(ring: Ring<'a>, file: &File) -> io::Result<Self> {
        RingIdentity::of(file).map(|identity| Self::with_identity(ring, identity))
    }

    pub(crate) fn with_identity(ring: Ring<'a>, identity: RingIdentity) -> Self {
        Self {
            ring,
            identity,
            held: Mutex::default(),
            kept: Mutex::default(),
            tables: Mutex::default(),
        }
    }

    pub(crate) fn identity(&self) -> RingIdentity {
        self.identity
    }

    fn find(&self, module: ModuleEntry) -> Option<Found> {
        let holder = (!module.is_admitted()).then(|| module.holder());
        describe(module)?.find(&self.ring, self.identity, holder)
    }

    /// Opens a module's file, which may then be deleted.
    pub(crate) fn hold(&self, module: ModuleEntry) {
        if let Some(found) = self.find(module) {
            if self.ring.settings().is_sampled_from_outside {
                self.keep_open(&found.file);
            }
            lock(&self.held).insert(module.first_id(), found);
        }
    }

    /// For a file whose code may be sampled. An embedded recorder must not, since the descriptors are the program's.
    pub(crate) fn keep_open(&self, file: &File) -> Option<()> {
        lock(&self.kept).add(file)
    }

    /// Whether a module's names may be copied into the ring.
    pub(crate) fn are_the_programs(&self, module: ModuleEntry) -> bool {
        self.functions(module).is_some_and(|it| it.is_the_programs)
    }

    /// For a module that has just been held.
    pub(crate) fn embeds_writer(&self, module: ModuleEntry) -> bool {
        lock(&self.held)
            .get(&module.first_id())
            .is_some_and(|found| {
                Elf::parse(&ReadCache::new(&found.file))
                    .is_some_and(|elf| elf.section(WRITER_SECTION).is_some())
            })
    }

    fn functions(&self, module: ModuleEntry) -> Option<Arc<Functions>> {
        let (mut tables, first_id) = (lock(&self.tables), module.first_id());
        let held = lock(&self.held).remove(&first_id);
        if let Some(known) = tables
            .modules
            .get(&first_id)
            .filter(|it| it.is_some() || held.is_none())
        {
            return known.clone();
        }
        let read = |found: Found| {
            let (data, description) = (ReadCache::new(&found.file), describe(module)?);
            let elf = Elf::parse(&data)?;
            let (addresses, others) = if module.has_hooks() {
                let mut hooked = elf.hooked_functions();
                // Earlier releases gave no ids to stubs.
                if hooked.ids() != module.ids().len() {
                    hooked.stubs.clear();
                }
                let imported = (hooked.imported.iter().chain(&hooked.stubs))
                    .map(|(_, name)| String::from_utf8_lossy(name).into());
                (hooked.own, imported.chain([UNKNOWN.into()]).collect())
            } else {
                (elf.functions_with_sleds()?, Vec::new())
            };
            // A stripped copy has the same build id, but may list other functions.
            (addresses.len() + others.len() == module.ids().len()).then_some(())?;
            let path = files::before_deletion(&description.path);
            let (symbols, is_the_programs) =
                stripped::all_symbols(&elf, &found, path, self.identity);
            let file_name = path.rsplit(|&byte| byte == b'/').next()?;
            Some(Arc::new(Functions {
                file_name: String::from_utf8_lossy(file_name).into(),
                symbols: tables.keep(description, Some(symbols))?,
                is_the_programs,
                addresses,
                others,
            }))
        };
        let functions = held.or_else(|| self.find(module)).and_then(read);
        tables.modules.insert(first_id, functions.clone());
        functions
    }

    /// Gives the id and the raw name of each of a module's functions, if its file can be read.
    pub(crate) fn for_each_of(&self, module: ModuleEntry, mut visit: impl FnMut(u32, &str)) {
        if let Some(functions) = self.functions(module) {
            for (index, id) in module.ids().enumerate() {
                functions.name(index).inspect(|name| visit(id, name));
            }
        }
    }

    /// Gives the id and the raw name of every function of the ring.
    pub fn for_each(&self, mut visit: impl FnMut(u32, &str)) {
        let mut seen = HashSet::new();
        for function in self.ring.names().chain(self.ring.symbols()) {
            if let Some([name, _]) = function.texts().filter(|_| seen.insert(function.id)) {
                visit(function.id, &String::from_utf8_lossy(&name));
            }
        }
        let is_incomplete = |module: &ModuleEntry| !module.ids().all(|id| seen.contains(&id));
        for module in self.ring.modules().filter(is_incomplete) {
            self.for_each_of(module, |id, name| {
                _ = (!seen.contains(&id)).then(|| visit(id, name))
            });
        }
    }

    /// Those of `patterns` that match none of the functions that are `wanted`.
    pub fn unmatched<'p>(
        &self,
        patterns: impl Iterator<Item = &'p Pattern>,
        is_wanted: impl Fn(u32) -> bool,
    ) -> Vec<Pattern> {
        let mut matcher = Matcher::of(patterns.map(|pattern| ((), pattern)));
        if !matcher.is_empty() {
            self.for_each(|id, raw| _ = is_wanted(id).then(|| matcher.remove_matching(raw)));
        }
        matcher.into_patterns().cloned().collect()
    }

    /// The readable name of the function that holds a sample's frame.
    pub fn demangled(&self, frame: Frame) -> Option<String> {
        let raw = self.code(frame)?.name;
        Some(fdr_demangle::demangle(&raw).unwrap_or(raw))
    }

    fn symbols_of_label(&self, label: u16) -> Option<Arc<Symbols>> {
        let mut tables = lock(&self.tables);
        if let Some(known) = tables.labels.get(&label) {
            return known.clone();
        }
        let [path, build_id, stamp] = self.ring.label_texts(Labels::Code, label)?;
        let description = Description {
            path,
            build_id,
            stamp,
        };
        let symbols = tables.files.get(&description).cloned().unwrap_or_else(|| {
            match self.read_symbols(&description) {
                None => tables.of_same_build(&description),
                symbols => tables.keep(description, symbols),
            }
        });
        tables.labels.insert(label, symbols.clone());
        symbols
    }

    fn read_symbols(&self, file: &Description) -> Option<Symbols> {
        if file.path == VDSO.to_bytes() {
            let elf = Elf::parse(files::own_vdso()?)?;
            return (elf.build_id() == file.build_id).then(|| elf.symbols());
        }
        let found =
            (file.find(&self.ring, self.identity, None)).or_else(|| lock(&self.kept).find(file))?;
        let data = ReadCache::new(&found.file);
        Some(stripped::all_symbols(&Elf::parse(&data)?, &found, &file.path, self.identity).0)
    }
}

impl Tables {
    /// A module's symbols outlast its file.
    fn of_same_build(&self, wanted: &Description) -> Option<Arc<Symbols>> {
        let is_same = |it: &Description| {
            it.build_id == wanted.build_id && (!it.build_id.is_empty() || it.stamp == wanted.stamp)
        };
        let mut same = self.files.iter().filter(|(it, _)| is_same(it));
        same.find_map(|(_, symbols)| symbols.clone())
    }

    fn keep(&mut self, file: Description, symbols: Option<Symbols>) -> Option<Arc<Symbols>> {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += symbols.as_ref().map_or(0, Symbols::bytes);
        let symbols = symbols.map(Arc::new);
        self.files.insert(file, symbols.clone());
        symbols
    }
}

impl Resolver for Names<'_> {
    fn function(&self, id: u32) -> Option<String> {
        let module = self.ring.modules().find(|it| it.ids().contains(&id))?;
        let functions = self.functions(module)?;
        let name = functions.name((id - module.first_id()) as usize)?;
        Some(abridge(&name, MAX_TEXT_BYTES).into())
    }

    fn code(&self, frame: Frame) -> Option<CodeName> {
        let label = Some(frame.module()).filter(|&label| label != 0)?;
        let Some(symbols) = self.symbols_of_label(label) else {
            let name = Placeholder::name_at(frame.address())?;
            let [path] = self.ring.label_texts(Labels::Code, label)?;
            return (path == Placeholder::MODULE).then(|| CodeName {
                start: frame,
                size: 1,
                name: name.into(),
            });
        };
        let (start, size, name) = symbols.function_at(frame.address())?;
        Some(CodeName {
            start: Frame::new(label, start),
            size,
            name: abridge(&name, MAX_TEXT_BYTES).into(),
        })
    }
}
