//! A process that runs under `fdr record`. It maps only the head of that ring until it has something to record.

use std::os::unix::ffi::OsStringExt;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use fdr_ring::mapping::{Duplicate, Mapping};
use fdr_ring::{Head, ModuleEntry, Ring, Word, os};
use fdr_supervisor::embedded::Resolvers;
use fdr_supervisor::rendezvous;

use crate::error::warn;
use crate::{process, recorder, thread};

static ENTRANCE: OnceLock<Entrance> = OnceLock::new();
static HAS_TRIED_TO_JOIN: AtomicBool = AtomicBool::new(false);

pub struct Entrance {
    /// The value of the variable, which the program may remove.
    variable: Vec<u8>,
    head: Mapping,
    whole: OnceLock<Mapping>,

    pub resolvers: Resolvers,
    /// The ring with its phases and samples, once those are needed.
    with_samples: AtomicPtr<Ring<'static>>,
}

/// Finds the ring of the `fdr record` that this process runs under, if there is one. Call it once, at the start.
pub fn enter() {
    // SAFETY: getauxval only reads the auxiliary vector.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if let Some(variable) = std::env::var_os(rendezvous::VARIABLE).filter(|_| !is_privileged)
        && let variable = variable.into_vec()
        && let Some((file, head)) = rendezvous::open_ring(&variable)
        && let Ok(resolvers) = Resolvers::of(&file)
    {
        // Later, a sandbox may forbid this, and a key beyond the first 32 would make events allocate.
        process::name();
        process::stack_limit();
        let _ = thread::create_key();

        let with_samples = AtomicPtr::default();
        ENTRANCE.get_or_init(|| Entrance {
            variable,
            head,
            whole: OnceLock::new(),
            resolvers,
            with_samples,
        });
    }
    self::head().inspect(|head| head.count_attached());
}

/// That of the `fdr record` that this process runs under.
pub fn head() -> Option<Head<'static>> {
    Head::open(ENTRANCE.get()?.head.words()).ok()
}

/// Whether this value of the variable names our ring, and a program without instrumentation stays out of that.
pub fn records_only_calls(variable: &[u8]) -> bool {
    ENTRANCE.get().is_some_and(|it| it.variable == variable)
        && head().is_some_and(|it| !it.every_program_joins())
}

/// Whether [`join`] would have anything to do.
#[inline]
pub fn may_join() -> bool {
    ENTRANCE.get().is_some() && !HAS_TRIED_TO_JOIN.load(Acquire)
}

/// Starts recording into that ring.
pub fn join() {
    let (Some(entrance), Some(head)) = (ENTRANCE.get(), head()) else {
        return;
    };
    if HAS_TRIED_TO_JOIN.swap(true, Release) {
        return;
    }
    process::learn_about_self();
    let ring = entrance
        .map(head.words_for_calls())
        .and_then(|words| Ring::open(words).map_err(std::io::Error::other));
    let failed = |cause| crate::Error::Io {
        action: "map the ring",
        cause,
    };
    if let Err(error) = ring
        .map_err(failed)
        .and_then(|ring| recorder::attach(entrance, ring))
    {
        warn(format_args!(
            "{} is not recorded: {error}",
            String::from_utf8_lossy(process::name().as_bytes())
        ));
    }
}

impl Entrance {
    /// Maps the start of the ring, for good. By now the process may have lost the right to open it.
    fn map(&'static self, words: usize) -> std::io::Result<&'static [Word]> {
        match Duplicate::from_page(&self.head.words()[0], words) {
            Ok(duplicate) => Ok(Box::leak(Box::new(duplicate)).words()),
            // Emulators refuse that, and would refuse the rest later.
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

    /// Stands in for a supervisor that is stopped or dead.
    pub fn admit(&self, ring: &Ring, module: ModuleEntry) {
        let whole = self.map_whole(ring).ok().flatten();
        let whole = whole.as_ref().and_then(|it| Ring::open(it.words()).ok());
        (self.resolvers).admit(whole.unwrap_or(*ring), module, |text| {
            warn(format_args!("{text}"))
        });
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
        // SAFETY: the new page has room for a ring. The mapping is forgotten unless nobody has seen that.
        unsafe {
            place.write(ring.with_samples(&*ptr::from_ref(rest.words()), start));
            match (self.with_samples).compare_exchange(
                ptr::null_mut(),
                place.as_ptr(),
                Release,
                Acquire,
            ) {
                Ok(_) => std::mem::forget(rest),
                Err(_) => _ = libc::munmap(place.as_ptr().cast(), size_of::<Ring>()),
            }
        }
        Some(())
    }
}
