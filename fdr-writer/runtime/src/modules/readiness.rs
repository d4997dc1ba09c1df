//! When a thread may be started, which takes a call of `calloc`. The executable may have its own.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::{Image, Loader, ModuleFile, imports};
use crate::host;

pub enum Readiness {
    Now,
    /// Once the constructors have run.
    AtMain,
    Never,
}

type Words = *mut *mut c_char;
/// `pthread_exit` unwinds it.
type Main = unsafe extern "C-unwind" fn(c_int, Words, Words) -> c_int;
type StartMain = unsafe extern "C" fn(Main, c_int, Words, usize, usize, usize, usize) -> c_int;

static IS_BEFORE_MAIN: AtomicBool = AtomicBool::new(false);
static AT_MAIN: OnceLock<(StartMain, fn())> = OnceLock::new();
static MAIN: OnceLock<Main> = OnceLock::new();

/// Runs `work`, which comes before the executable's constructors.
pub fn before_main(work: fn()) {
    IS_BEFORE_MAIN.store(true, SeqCst);
    work();
    IS_BEFORE_MAIN.store(false, SeqCst);
}

fn find(name: &CStr) -> *mut c_void {
    fdr_writer::internal::lookup::find(name).unwrap_or(0) as *mut c_void
}

/// If the answer is [`Readiness::AtMain`], `start` is called then.
pub fn for_thread(start: fn()) -> Readiness {
    if cfg!(fdr_archive) {
        return Readiness::Now;
    }
    let decide = || {
        // These all exist: a search that fails would allocate.
        let [calloc, usable_size, create_thread, start_main] = [
            c"calloc",
            c"malloc_usable_size",
            c"pthread_create",
            c"__libc_start_main",
        ]
        .map(find);
        let judge = |loader: &Loader| {
            let executable = loader.images().into_iter().next()?;
            let is_own = |symbol: *mut c_void| executable.extent().contains(&symbol.addr());
            Some(if !is_own(calloc) {
                Readiness::Now
            } else if !is_own(usable_size) || is_own(create_thread) {
                // An allocator that is not for general use, or a sanitizer, which must know every thread.
                Readiness::Never
            } else if IS_BEFORE_MAIN.load(SeqCst) {
                // SAFETY: that is the C library's signature.
                let next =
                    unsafe { std::mem::transmute::<*mut c_void, Option<StartMain>>(start_main) };
                AT_MAIN.set((next?, start)).ok()?;
                intercept_main(&executable)?;
                Readiness::AtMain
            } else {
                Readiness::Now
            })
        };
        host::between_forks(|| Loader::hold(judge))?
    };
    (host::unnoticed(decide).flatten()).unwrap_or(Readiness::Never)
}

fn intercept_main(executable: &Image) -> Option<()> {
    let file = ModuleFile::of(executable).ok()?;
    let mut all = imports(&file, executable).ok()?;
    let import = all.find(|import| import.name == b"__libc_start_main")?;
    // SAFETY: ours passes the call on.
    unsafe { import.redirect(start_main as StartMain as usize) }.ok()
}

unsafe extern "C" fn start_main(
    main: Main,
    count: c_int,
    words: Words,
    init: usize,
    fini: usize,
    loader_fini: usize,
    stack_end: usize,
) -> c_int {
    MAIN.get_or_init(|| main);
    // SAFETY: the arguments are those of the executable's entry point.
    AT_MAIN.get().map_or(1, |(next, _)| unsafe {
        next(enter_main, count, words, init, fini, loader_fini, stack_end)
    })
}

/// It ends in a tail call, so that an optimised build leaves no frame of ours under the program's.
unsafe extern "C-unwind" fn enter_main(count: c_int, words: Words, environment: Words) -> c_int {
    AT_MAIN.get().inspect(|(_, start)| start());
    // SAFETY: the arguments are those that the C library gives to `main`.
    MAIN.get()
        .map_or(1, |main| unsafe { main(count, words, environment) })
}
