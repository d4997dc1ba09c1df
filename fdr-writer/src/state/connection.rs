//! The connection to the ring of an `fdr record`. Only its head is mapped until the process has something to record.

use std::os::unix::ffi::OsStringExt;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use fdr_ring::mapping::{Duplicate, Mapping};
use fdr_ring::{Head, ModuleEntry, Ring, Word, os};
use fdr_supervisor::embedded::Resolvers;
use fdr_supervisor::rendezvous;

static CONNECTION: OnceLock<Connection> = OnceLock::new();

pub struct Connection {
    /// The value of `FDR_RING`, which the program may remove from its environment.
    variable: Vec<u8>,
    head: Mapping,
    whole: OnceLock<Mapping>,

    pub resolvers: Resolvers,
    /// The ring with its phases and samples, once those are needed.
    with_samples: AtomicPtr<Ring<'static>>,
}

#[inline]
pub fn get() -> Option<&'static Connection> {
    CONNECTION.get()
}

/// The head of the ring of the `fdr record` that this process runs under.
pub fn head() -> Option<Head<'static>> {
    Head::open(CONNECTION.get()?.head.words()).ok()
}

/// Whether this value of `FDR_RING` names our ring, and only instrumented programs join that ring.
pub fn records_only_calls(variable: &[u8]) -> bool {
    CONNECTION.get().is_some_and(|it| it.variable == variable)
        && head().is_some_and(|it| !it.every_program_joins())
}

impl Connection {
    /// Maps the head of the ring that the environment names. A setuid program does not trust that.
    pub fn open() -> Option<Self> {
        // SAFETY: getauxval only reads the auxiliary vector.
        let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        let variable = std::env::var_os(rendezvous::VARIABLE).filter(|_| !is_privileged)?;
        let variable = variable.into_vec();
        let (file, head) = rendezvous::open_ring(&variable)?;
        Some(Self {
            resolvers: Resolvers::of(&file).ok()?,
            variable,
            head,
            whole: OnceLock::new(),
            with_samples: AtomicPtr::default(),
        })
    }

    /// Makes it the one that [`get`] returns, unless there is one.
    pub fn install(self) {
        CONNECTION.get_or_init(|| self);
    }

    /// Maps the start of the ring, for good. By now the process may have lost the right to open it.
    pub fn map(&'static self, words: usize) -> std::io::Result<&'static [Word]> {
        match Duplicate::from_page(&self.head.words()[0], words) {
            Ok(duplicate) => Ok(Box::leak(Box::new(duplicate)).words()),
            // Emulators cannot duplicate a mapping, so the whole file is mapped now.
            Err(cause) => {
                let (file, _) = rendezvous::open_ring(&self.variable).ok_or(cause)?;
                let whole = Mapping::of(&file)?;
                Ok(self.whole.get_or_init(|| whole).words())
            }
        }
    }

    /// Maps all of the ring for a snapshot, unless `ring` is all of it.
    pub fn map_whole(&self, ring: &Ring) -> std::io::Result<Option<Duplicate>> {
        let map = || Duplicate::from_page(&self.head.words()[0], ring.head().words());
        self.whole.get().is_none().then(map).transpose()
    }

    /// Sets the flags of a module's functions, in place of a supervisor that is stopped or dead.
    pub fn admit(&self, ring: &Ring, module: ModuleEntry, warn: fn(&str)) {
        let whole = self.map_whole(ring).ok().flatten();
        let whole = whole.as_ref().and_then(|it| Ring::open(it.words()).ok());
        (self.resolvers).admit(whole.unwrap_or(*ring), module, warn);
    }

    /// `ring` with its phases and samples, which are mapped now if need be. It is async-signal-safe.
    #[inline]
    pub fn with_samples<'a>(&self, ring: &'a Ring<'static>) -> Option<&'a Ring<'static>> {
        // SAFETY: the pointer is null, or to a ring in memory that is never unmapped.
        let known = || unsafe { self.with_samples.load(Acquire).as_ref() };
        (known().or(self.whole.get().and(Some(ring))))
            .or_else(|| os::keeping_errno(|| self.map_samples(ring)).and_then(|()| known()))
    }

    #[cold]
    fn map_samples(&self, ring: &Ring<'static>) -> Option<()> {
        let (start, first) = ring.last_page(os::page_size())?;
        let rest = Duplicate::from_page(first, ring.head().words_for_samples().checked_sub(start)?)
            .ok()?;
        let place = os::map_private(size_of::<Ring>())?.cast::<Ring<'static>>();
        // SAFETY: the new page has room for a ring. Once that is published, `rest` is never unmapped.
        unsafe {
            place.write(ring.with_samples(&*ptr::from_ref(rest.words()), start));
            match (self.with_samples).compare_exchange(
                ptr::null_mut(),
                place.as_ptr(),
                Release,
                Acquire,
            ) {
                Ok(_) => std::mem::forget(rest),
                Err(_) => _ = rustix::mm::munmap(place.as_ptr().cast(), size_of::<Ring>()),
            }
        }
        Some(())
    }
}
