//! The process's C library: where its functions are, and how it marks an object that processes share.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use fdr_format::extension::WaitKind;

use crate::sys::lookup::{self, Module};

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// The function that an import leads to, unless it asks for an old version.
#[derive(Clone, Copy)]
pub struct Definition {
    pub address: usize,
    /// Whether it is the C library's own, and not an interposer's.
    pub is_libc: bool,
    /// Whether it is that or the runtime's. Any other may be something else of the same name.
    pub is_known: bool,
    /// Its version, if other versions are other functions.
    pub version: Option<&'static CStr>,
}

/// Looks `names` up in the modules as far as the C library, which are never unloaded.
pub fn find_all<'a>(names: impl Iterator<Item = &'a CStr>) -> Vec<Option<Definition>> {
    let mut all: Vec<_> = names.map(|name| (name, None)).collect();
    let mut is_past = false;
    lookup::find_map(|module| {
        let symbols = module
            .symbols()
            .filter(|_| !is_past || is_old_libpthread(module))?;
        let is_main =
            symbols.find(c"__libc_start_main").is_some() && symbols.find(c"fputs").is_some();
        let is_libc = is_main || is_old_libpthread(module);
        let is_known = is_libc || is_runtime(module);
        for (name, found) in all.iter_mut().filter(|it| it.1.is_none()) {
            *found = symbols.find(name).map(|address| Definition {
                address,
                is_libc,
                is_known,
                version: (symbols.find_superseded(name))
                    .filter(|&old| old != address)
                    .and_then(|_| symbols.default_version(name))
                    // SAFETY: the module stays loaded.
                    .map(|version| unsafe { CStr::from_ptr(version.as_ptr()) }),
            });
        }
        is_past |= is_main;
        None::<()>
    });
    all.into_iter().map(|it| it.1.filter(|_| is_past)).collect()
}

/// Whether it is the shared `libfdr_runtime`.
pub fn is_runtime(module: &Module) -> bool {
    module
        .symbols()
        .is_some_and(|it| it.find(c"fdr_recorder_v1").and(it.find(c"dlsym")).is_some())
}

/// Before glibc 2.34, threads had a library of their own.
fn is_old_libpthread(module: &Module) -> bool {
    module.name.to_bytes().ends_with(b"/libpthread.so.0")
}

/// The address of one of the C library's own symbols, unless an interposer hides it.
fn find(name: &CStr) -> Option<usize> {
    let found = find_all([name].into_iter()).pop()??;
    found.is_libc.then_some(found.address)
}

/// A function that tries to take a lock.
pub type TryLock = unsafe extern "C" fn(usize) -> c_int;

/// What the wrappers of locks know of the C library.
pub struct Library {
    /// Only glibc's objects are looked into.
    pub is_glibc: bool,
    pub try_lock: Option<TryLock>,
    pub try_read: Option<TryLock>,
    pub try_write: Option<TryLock>,
    pub cpu_clock_of: Option<unsafe extern "C" fn(usize, *mut libc::clockid_t) -> c_int>,
    /// That of each [`Kind`].
    sharing: [Sharing; 5],
}

/// The objects that can be shared between processes.
#[derive(Clone, Copy)]
pub enum Kind {
    Mutex,
    Rwlock,
    Condition,
    Barrier,
    Semaphore,
}

impl Kind {
    /// Whether a wrapper of this kind looks into its object, and so suits only the C library's own function.
    pub fn is_looked_into(kind: WaitKind) -> bool {
        use WaitKind::{Barrier, Condition, Join, Lock, Semaphore};
        matches!(kind, Lock | Condition | Semaphore | Barrier | Join)
    }
}

/// The bits of one word in which a shared object differs from a private one.
#[derive(Clone, Copy, Default)]
struct Sharing {
    index: usize,
    mask: u32,
    shared: u32,
}

/// Room for any of the objects, or for its attributes.
#[derive(Default)]
#[repr(align(16))]
struct Room([u32; 32]);

impl Sharing {
    /// Layouts differ between libraries and between their releases, so one object of each sort is made.
    fn probe(make: impl Fn(&mut Room, c_int) -> Option<c_int>) -> Option<Self> {
        let (mut private, mut shared) = (Room::default(), Room::default());
        (make(&mut private, 0)? == 0 && make(&mut shared, 1)? == 0).then_some(())?;
        let index = (0..shared.0.len()).find(|&at| private.0[at] != shared.0[at])?;
        // The lowest bit will do, and the others may count something.
        let mask = 1 << (private.0[index] ^ shared.0[index]).trailing_zeros();
        let shared = shared.0[index] & mask;
        Some(Self {
            index,
            mask,
            shared,
        })
    }
}

impl Library {
    /// It is there before any wrapper runs, though a weakly ordered CPU may not see it yet.
    #[inline(always)]
    pub fn get() -> Option<&'static Self> {
        LIBRARY.get()
    }

    /// It locks and allocates.
    pub fn load() -> &'static Self {
        type Set = unsafe extern "C" fn(*mut Room, c_int) -> c_int;
        type Init = unsafe extern "C" fn(*mut Room, usize, c_int) -> c_int;
        // SAFETY: each function gets the signature of the C library's header, but for a last argument that it ignores.
        // Zeros are default attributes. The objects hold no resource, and fit their room.
        LIBRARY.get_or_init(|| unsafe {
            let init = |name| find(name).map(|it| std::mem::transmute::<usize, Init>(it));
            let with_attributes = |set: &CStr, name| {
                let (set, init) = (std::mem::transmute::<usize, Set>(find(set)?), init(name)?);
                Sharing::probe(|room, is_shared| {
                    let mut attributes = Room::default();
                    set(&mut attributes, is_shared);
                    Some(init(room, (&raw const attributes).expose_provenance(), 2))
                })
            };
            let try_lock = |name| find(name).map(|it| std::mem::transmute::<usize, TryLock>(it));
            let sharing = [
                with_attributes(c"pthread_mutexattr_setpshared", c"pthread_mutex_init"),
                with_attributes(c"pthread_rwlockattr_setpshared", c"pthread_rwlock_init"),
                with_attributes(c"pthread_condattr_setpshared", c"pthread_cond_init"),
                with_attributes(c"pthread_barrierattr_setpshared", c"pthread_barrier_init"),
                init(c"sem_init").and_then(|init| {
                    Sharing::probe(|room, is_shared| Some(init(room, is_shared as usize, 0)))
                }),
            ];
            let is_glibc = find(c"gnu_get_libc_version").is_some();
            // Before glibc 2.30, which has brought this function, a try can strand the other waiters (its bug 23844).
            let may_try = !is_glibc || find(c"pthread_rwlock_clockrdlock").is_some();
            Self {
                is_glibc,
                try_lock: try_lock(c"pthread_mutex_trylock"),
                try_read: try_lock(c"pthread_rwlock_tryrdlock").filter(|_| may_try),
                try_write: try_lock(c"pthread_rwlock_trywrlock").filter(|_| may_try),
                cpu_clock_of: std::mem::transmute::<usize, Option<_>>(
                    find(c"pthread_getcpuclockid").unwrap_or(0),
                ),
                sharing: sharing.map(Option::unwrap_or_default),
            }
        })
    }

    /// Whether an object was made to be shared. `word` reads it, by the index of a `u32`.
    #[inline(always)]
    pub fn is_shared(&self, kind: Kind, word: impl FnOnce(usize) -> u32) -> bool {
        let Sharing {
            index,
            mask,
            shared,
        } = self.sharing[kind as usize];
        mask != 0 && word(index) & mask == shared
    }
}
