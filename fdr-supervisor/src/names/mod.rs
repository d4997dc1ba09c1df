//! The one resolver: names the functions of calls and the code of samples, from the files of their modules.

mod files;
mod matcher;
mod open_files;
mod stripped;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fdr_demangle::abridge;
use fdr_elf::{Elf, Kind, Sled, SymbolTable, WRITER_SECTION};
use fdr_format::extension::Frame;
use fdr_ring::pattern::Pattern;
use fdr_ring::snapshot::CodeName;
use fdr_ring::{Labels, MAX_TEXT_BYTES, ModuleEntry, Placeholder, Ring};
use files::{FileKey, ModuleFile};
pub(crate) use files::{before_deletion, own_vdso};
pub use matcher::Matcher;
use object::ReadCache;
use open_files::OpenFiles;

use crate::procfs::RingIdentity;

/// The path under which the vDSO is recorded, since it has no file.
pub const VDSO: &CStr = c"[vdso]";
/// The name of every function that has neither a symbol nor an unwind entry.
const UNKNOWN: &str = "(unknown function)";
/// Beyond this, the tables are dropped, and read again when they are needed.
const MAX_BYTES: usize = 256 << 20;

/// Resolves function ids and frames to symbols. It reads each file when it is first asked about.
pub struct Names<'a> {
    pub(crate) ring: Ring<'a>,
    identity: RingIdentity,
    /// The files of modules that are registered but not yet read, by their first ids.
    held: Mutex<HashMap<u32, ModuleFile>>,
    open_files: Mutex<OpenFiles>,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    files: HashMap<FileKey, Option<Arc<SymbolTable>>>,
    labels: HashMap<u16, Option<Arc<SymbolTable>>>,
    /// By their first ids.
    modules: BTreeMap<u32, Option<Arc<Functions>>>,
    bytes: usize,
}

/// A module's functions, in the order of their ids.
struct Functions {
    symbols: Arc<SymbolTable>,
    /// Whether the program could read them too.
    program_can_read: bool,
    file_name: String,
    addresses: Vec<u64>,
    /// The indices of those that have a tail exit's sled.
    tail_callers: Vec<usize>,
    /// The names for the remaining ids: GOT entries, PLT stubs and [`UNKNOWN`].
    imports: Vec<String>,
}

impl Functions {
    fn name(&self, index: usize) -> Option<Cow<'_, str>> {
        let Some(&address) = self.addresses.get(index) else {
            return self
                .imports
                .get(index - self.addresses.len())
                .map(Cow::from);
        };
        let nameless = || format!("{}+{address:#x}", self.file_name).into();
        Some((self.symbols.function_at(address)).map_or_else(nameless, |it| it.name))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key_of(module: ModuleEntry) -> Option<FileKey> {
    let [build_id, stamp, path] = module.texts()?;
    Some(FileKey {
        path,
        build_id,
        stamp,
    })
}

impl<'a> Names<'a> {
    /// `file` is the file that holds `ring`.
    pub fn new(ring: Ring<'a>, file: &File) -> io::Result<Self> {
        RingIdentity::of(file).map(|identity| Self::with_identity(ring, identity))
    }

    pub(crate) fn with_identity(ring: Ring<'a>, identity: RingIdentity) -> Self {
        Self {
            ring,
            identity,
            held: Mutex::default(),
            open_files: Mutex::default(),
            tables: Mutex::default(),
        }
    }

    pub(crate) fn identity(&self) -> RingIdentity {
        self.identity
    }

    fn find(&self, module: ModuleEntry) -> Option<ModuleFile> {
        let holder = (!module.is_admitted()).then(|| module.holder());
        key_of(module)?.find(&self.ring, self.identity, holder)
    }

    /// Opens a module's file, which may then be deleted.
    pub(crate) fn hold(&self, module: ModuleEntry) {
        if let Some(found) = self.find(module) {
            // Only the ring of an `fdr record` has a token.
            let is_sampled = self
                .ring
                .samples()
                .is_some_and(|it| it.watermark().is_some());
            if is_sampled && self.ring.head().token() != 0 {
                self.keep_open(&found.file);
            }
            lock(&self.held).insert(module.first_id(), found);
        }
    }

    /// Keeps a file open for naming samples. An embedded recorder does not, since that would use up the program's descriptors.
    pub(crate) fn keep_open(&self, file: &File) -> Option<()> {
        lock(&self.open_files).add(file)
    }

    /// Whether a module's names may be copied into the ring.
    pub(crate) fn are_the_programs(&self, module: ModuleEntry) -> bool {
        self.functions(module).is_some_and(|it| it.program_can_read)
    }

    /// Whether a module embeds `fdr-writer`. Call it right after [`Self::hold`].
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
        let read = |found: ModuleFile| {
            let (data, key) = (ReadCache::new(&found.file), key_of(module)?);
            let elf = Elf::parse(&data)?;
            let mut tail_callers = Vec::new();
            let (addresses, imports) = if module.has_hooks() {
                let mut hooked = elf.hooked_functions();
                // Rings of earlier releases have no ids for stubs.
                if hooked.ids() != module.ids().len() {
                    hooked.stubs.clear();
                }
                let imported = (hooked.imported.iter().chain(&hooked.stubs))
                    .map(|(_, name)| String::from_utf8_lossy(name).into());
                (hooked.own, imported.chain([UNKNOWN.into()]).collect())
            } else {
                let (sleds, mut addresses) = (elf.sleds()?, Vec::new());
                for (index, own) in Sled::by_function(&sleds).enumerate() {
                    addresses.push(own[0].function);
                    tail_callers.extend(
                        own.iter()
                            .any(|it| it.kind == Kind::TailExit)
                            .then_some(index),
                    );
                }
                (addresses, Vec::new())
            };
            // A stripped copy has the same build id, but may list other functions.
            (addresses.len() + imports.len() == module.ids().len()).then_some(())?;
            let path = files::before_deletion(&key.path);
            let (symbols, program_can_read) =
                stripped::all_symbols(&elf, &found, path, self.identity);
            let file_name = path.rsplit(|&byte| byte == b'/').next()?;
            Some(Arc::new(Functions {
                file_name: String::from_utf8_lossy(file_name).into(),
                symbols: tables.keep(key, Some(symbols))?,
                program_can_read,
                addresses,
                tail_callers,
                imports,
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

    /// Whether the function may end in a tail call.
    pub(crate) fn has_tail_call(&self, id: u32) -> bool {
        let module = self.ring.modules().find(|it| it.ids().contains(&id));
        module.is_some_and(|module| {
            let index = (id - module.first_id()) as usize;
            (self.functions(module)).is_some_and(|it| it.tail_callers.contains(&index))
        })
    }

    /// The readable names of the functions that have a rule, and may end in a tail call.
    pub fn ruled_tail_callers(&self) -> BTreeSet<String> {
        let (mut found, flags) = (BTreeSet::new(), self.ring.flags());
        let has_rule = |id| flags.and_then(|it| it.get(id)?.rule()).is_some();
        let is_ruled = |module: &ModuleEntry| !module.has_hooks() && module.ids().any(has_rule);
        for module in self.ring.modules().filter(is_ruled) {
            if let Some(functions) = self.functions(module) {
                let ruled = (functions.tail_callers.iter())
                    .filter(|&&index| has_rule(module.first_id() + index as u32));
                let names = ruled.filter_map(|&index| functions.name(index));
                found.extend(names.map(|raw| fdr_demangle::demangle(&raw).unwrap_or(raw.into())));
            }
        }
        found
    }

    /// Those of `patterns` that match no function for which `is_wanted` holds.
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
        let raw = self.code_name(frame)?.name;
        Some(fdr_demangle::demangle(&raw).unwrap_or(raw))
    }

    fn symbols_of_label(&self, label: u16) -> Option<Arc<SymbolTable>> {
        let mut tables = lock(&self.tables);
        if let Some(known) = tables.labels.get(&label) {
            return known.clone();
        }
        let [path, build_id, stamp] = self.ring.label_texts(Labels::Code, label)?;
        let key = FileKey {
            path,
            build_id,
            stamp,
        };
        let symbols =
            tables
                .files
                .get(&key)
                .cloned()
                .unwrap_or_else(|| match self.read_symbols(&key) {
                    None => tables.of_same_build(&key),
                    symbols => tables.keep(key, symbols),
                });
        tables.labels.insert(label, symbols.clone());
        symbols
    }

    fn read_symbols(&self, file: &FileKey) -> Option<SymbolTable> {
        if file.path == VDSO.to_bytes() {
            let elf = Elf::parse(files::own_vdso()?)?;
            return (elf.build_id() == file.build_id).then(|| elf.symbols());
        }
        let found = (file.find(&self.ring, self.identity, None))
            .or_else(|| lock(&self.open_files).find(file))?;
        let data = ReadCache::new(&found.file);
        Some(stripped::all_symbols(&Elf::parse(&data)?, &found, &file.path, self.identity).0)
    }
}

impl Tables {
    /// The symbols already read for the same build, which serve once the file is gone.
    fn of_same_build(&self, wanted: &FileKey) -> Option<Arc<SymbolTable>> {
        let is_same = |it: &FileKey| {
            it.build_id == wanted.build_id && (!it.build_id.is_empty() || it.stamp == wanted.stamp)
        };
        let mut same = self.files.iter().filter(|(it, _)| is_same(it));
        same.find_map(|(_, symbols)| symbols.clone())
    }

    fn keep(&mut self, file: FileKey, symbols: Option<SymbolTable>) -> Option<Arc<SymbolTable>> {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += symbols.as_ref().map_or(0, SymbolTable::bytes);
        let symbols = symbols.map(Arc::new);
        self.files.insert(file, symbols.clone());
        symbols
    }
}

impl Names<'_> {
    pub(crate) fn function_name(&self, id: u32) -> Option<String> {
        let module = self.ring.modules().find(|it| it.ids().contains(&id))?;
        let functions = self.functions(module)?;
        let name = functions.name((id - module.first_id()) as usize)?;
        Some(abridge(&name, MAX_TEXT_BYTES).into())
    }

    pub(crate) fn code_name(&self, frame: Frame) -> Option<CodeName> {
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
        let function = symbols.function_at(frame.address())?;
        Some(CodeName {
            start: Frame::new(label, function.address),
            size: function.size,
            name: abridge(&function.name, MAX_TEXT_BYTES).into(),
        })
    }
}
