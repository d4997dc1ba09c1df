//! The modules of a process that may be patched from outside. It keeps this list in its own memory, where no
//! other process of the ring can forge it, and where a forked child gets a copy.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::Cpu;

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"FDRLIST1");
pub(crate) const FIELDS: usize = 12;

/// The head of a process's list of modules. It is a static, whose address the process puts in the ring.
#[repr(C)]
pub struct List {
    magic: u64,
    cpu: u64,
    /// The address of the newest entry, or 0.
    first: AtomicU64,
    /// A byte that is not writable, on which to try whether the kernel allows patching.
    constant: &'static u8,
}

/// It is never freed. The process changes its fields, or unloads its module, only after it has closed it and
/// waited for whoever was patching.
#[derive(Default)]
#[repr(C)]
pub struct Entry {
    next: AtomicU64,
    is_open: AtomicU64,
    /// The version of the ring's flags that its sleds follow. Whoever patches them sets it.
    version: AtomicU64,
    fields: [AtomicU64; FIELDS],
}

/// A loaded module with sleds.
#[derive(Clone, Copy, Debug)]
pub struct Patchable {
    /// Where its map starts and ends.
    pub map: [u64; 2],
    /// Where the whole module starts and ends.
    pub extent: [u64; 2],
    /// The id of its first function. The others follow in the order of its map.
    pub first_id: u32,
    /// Whether its sleds for custom and typed events are patched too.
    pub events: bool,
    /// What a sled of each kind calls.
    pub targets: [u64; 6],
}

impl Patchable {
    pub(crate) fn from_fields([a, b, c, d, first_id, events, targets @ ..]: [u64; FIELDS]) -> Self {
        Self {
            map: [a, b],
            extent: [c, d],
            first_id: first_id as u32,
            events: events != 0,
            targets,
        }
    }
}

impl List {
    /// An empty list.
    pub const fn new(cpu: Option<Cpu>) -> Self {
        Self {
            magic: MAGIC,
            cpu: match cpu {
                Some(cpu) => cpu as u64,
                None => 0,
            },
            first: AtomicU64::new(0),
            constant: &0xfd,
        }
    }

    /// Where it is in this process.
    pub fn address(&'static self) -> u64 {
        std::ptr::from_ref(self).expose_provenance() as u64
    }

    /// The address of the newest entry, or 0.
    pub fn first(&self) -> u64 {
        self.first.load(SeqCst)
    }

    /// Adds a closed entry. Calls must not overlap.
    pub fn add(&self) -> &'static Entry {
        let entry: &Entry = Box::leak(Box::default());
        entry.next.store(self.first(), SeqCst);
        (self.first).store(std::ptr::from_ref(entry).expose_provenance() as u64, SeqCst);
        entry
    }
}

impl Entry {
    /// The address of the entry before it, or 0.
    pub fn next(&self) -> u64 {
        self.next.load(SeqCst)
    }

    /// Whether the supervisor may patch its module.
    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst) != 0
    }

    /// The version of the ring's flags that its sleds follow.
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    /// What it describes.
    pub fn module(&self) -> Patchable {
        Patchable::from_fields(self.fields.each_ref().map(|field| field.load(SeqCst)))
    }

    /// Lets the supervisor patch the module.
    pub fn open(&self, module: &Patchable, version: u64) {
        let others = [module.first_id.into(), module.events.into()];
        let values = [module.map, module.extent, others].into_iter().flatten();
        for (field, value) in self.fields.iter().zip(values.chain(module.targets)) {
            field.store(value, SeqCst);
        }
        self.version.store(version, SeqCst);
        self.is_open.store(1, SeqCst);
    }

    /// Says whether it was open.
    pub fn close(&self) -> bool {
        self.is_open.swap(0, SeqCst) != 0
    }
}
