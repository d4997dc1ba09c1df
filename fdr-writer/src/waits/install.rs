//! Leads the imports of every module to the wrappers. They stay for the life of the process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use fdr_ring::os;

use super::call::{Call, Next, Wrapper, nothing};
use super::context::Context;
use super::library::{self, Definition, Kind, Library};
use super::trampoline::wrappers;
use super::{io, sync, timing};
use crate::state::recorder::Recorder;
use crate::sys::got::{Got, GotEntry};
use crate::sys::lookup::{self, Module};
use crate::sys::side_stack;
use crate::thread::{hooks, note_catch, with_waits};

/// Every table of wrappers.
static TABLES: &[&[&Wrapper]] = &[
    sync::LOCKS,
    sync::SIGNALS,
    sync::FUTEXES,
    sync::JOINS,
    sync::ONCE,
    io::CALLS,
    io::STREAMS,
    io::SHORTCUTS,
    CONTROL_FLOW,
];

// These record nothing.
wrappers! {
    static CONTROL_FLOW = [
        longjmp: Open, before_jump, nothing;
        _longjmp: Open, before_jump, nothing;
        siglongjmp: Open, before_jump, nothing;
        __longjmp_chk: Open, before_jump, nothing;
        __cxa_begin_catch: Open, before_catch, nothing;
        vfork: Open, before_vfork, nothing;
    ]
}

// The preloaded library learns of modules in a better way.
wrappers! {
    static LOADS = [
        dlopen: Open, before_dlopen, |_| catch_up();
        dlsym: Open, before_dlsym, nothing;
    ]
}

/// A signal handler may be leaving a wait.
fn before_jump(_: &mut Call) -> Next {
    timing::abandon();
    Next::Jump
}

fn before_catch(call: &mut Call) -> Next {
    if let Some(context) = &Context::get() {
        note_catch(context.recorder, call.wait.caller);
    }
    Next::Jump
}

/// The child shares the thread's state, and must not be the one to set it up.
fn before_vfork(_: &mut Call) -> Next {
    Context::get();
    Next::Jump
}

/// The loader searches by its caller's address, unless the path is plain. The next `dlsym` notices any other load.
fn before_dlopen(call: &mut Call) -> Next {
    let path = call.args[0] as *const c_char;
    // SAFETY: `dlopen` takes a path that is null or terminated.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes());
    match path {
        Some(path) if path.contains(&b'/') && !path.contains(&b'$') => Next::Call,
        _ => {
            with_waits(|thread| thread.has_loaded.set(true));
            Next::Jump
        }
    }
}

fn before_dlsym(call: &mut Call) -> Next {
    // Allocators and sanitizers ask without a handle at any time, even from within the loader.
    if ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&(call.args[0] as *mut c_void))
        && with_waits(|thread| thread.has_loaded.take())
    {
        catch_up();
    }
    Next::Jump
}

fn catch_up() {
    side_stack::run(|| {
        hooks::suspended(notice_modules);
        Some(())
    });
}

/// A function whose imports are redirected.
struct Redirection {
    name: &'static CStr,
    real: Definition,
    entry: usize,
}

struct Plan {
    /// Sorted by name.
    redirections: Vec<Redirection>,
    /// Their real functions, sorted.
    addresses: Vec<usize>,
    /// What takes their places, sorted.
    entries: Vec<usize>,
    /// The runtime's own calls are never recorded.
    skips_own_module: bool,
}

/// How far the loader's list has been patched.
struct Progress {
    modules: usize,
    unloads: u64,
}

static PLAN: OnceLock<Plan> = OnceLock::new();
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// The loader's count of loads when all modules were patched.
static LOADS_SEEN: AtomicU64 = AtomicU64::new(u64::MAX);
/// With glibc it is only touched under the loader's lock, so nobody ever waits for this one.
static PROGRESS: Mutex<Progress> = Mutex::new(Progress {
    modules: 0,
    unloads: 0,
});

/// Puts the wrappers in, if `recorder` wants waits.
pub fn start(recorder: &Recorder) {
    if recorder.settings.waits {
        recorder.ring_with_samples();
        io::prepare(recorder);
        PLAN.get_or_init(Plan::new);
        notice_modules();
    }
}

/// Whether any import has been redirected. In a static program none can be.
pub fn is_installed() -> bool {
    IS_INSTALLED.load(Acquire)
}

/// Patches the modules that are new since the last call, if waits have ever been on. It locks.
pub fn notice_modules() {
    const TRIES: usize = 100;
    let Some(plan) = PLAN.get().filter(|it| !it.redirections.is_empty()) else {
        return;
    };
    for _ in 0..TRIES {
        // The loader lists a module before it has filled in its imports, and they must be left alone till then.
        let loads = lookup::changes().0;
        if loads == LOADS_SEEN.load(Relaxed) {
            return;
        }
        wait_for_dlopen();
        lookup::find_map(|_| {
            if lookup::changes().0 == loads {
                match PROGRESS.try_lock() {
                    Ok(mut progress) => progress.update(plan),
                    Err(_) => _ = os::pause(),
                }
            }
            Some(())
        });
    }
}

/// Returns once no `dlopen` that another thread has begun is under way.
fn wait_for_dlopen() {
    type Describe = unsafe extern "C" fn(*const c_void, *mut libc::Dl_info) -> c_int;
    if let Some(dladdr) = lookup::find(c"dladdr") {
        // SAFETY: that is its signature. Zeros are a valid result, and it writes only that. It takes the lock of `dlopen`.
        unsafe {
            std::mem::transmute::<usize, Describe>(dladdr)(dladdr as _, &mut std::mem::zeroed())
        };
    }
}

impl Progress {
    fn update(&mut self, plan: &Plan) {
        let (loads, unloads) = lookup::changes();
        // A new module may lie where another did.
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.modules = 0;
        }
        let (mut count, is_early) = (0, LOADS_SEEN.load(Relaxed) == u64::MAX);
        lookup::find_map(|module| {
            if count >= self.modules {
                plan.patch(module, is_early);
            }
            count += 1;
            None::<()>
        });
        self.modules = count;
        LOADS_SEEN.store(loads, Relaxed);
    }
}

impl Plan {
    fn new() -> Self {
        let library = Library::load();
        let own = Self::new as *const () as usize;
        let is_runtime =
            lookup::find_map(|it| it.contains(own).then(|| library::is_runtime(it))) == Some(true);
        let loads = if is_runtime { &[] } else { LOADS };
        let wrappers = || TABLES.iter().copied().flatten().chain(loads);
        let found = library::find_all(wrappers().map(|it| it.name));
        let mut redirections = Vec::new();
        for (wrapper, real) in wrappers().zip(found) {
            if let Some(real) =
                real.filter(|it| it.is_libc || !Kind::is_looked_into(wrapper.function.kind()))
            {
                wrapper.real.store(real.address, Release);
                let entry = sync::shortcut(library, wrapper)
                    .or_else(|| io::shortcut(wrapper, real.is_libc))
                    .unwrap_or(wrapper.entry as usize);
                let name = wrapper.name;
                redirections.push(Redirection { name, real, entry });
            }
        }
        redirections.sort_by_key(|it| it.name);
        redirections.retain(|it| it.entry != it.real.address);
        let (mut addresses, mut entries): (Vec<_>, Vec<_>) = redirections
            .iter()
            .map(|it| (it.real.address, it.entry))
            .unzip();
        addresses.sort_unstable();
        entries.sort_unstable();
        Self {
            redirections,
            addresses,
            entries,
            skips_own_module: is_runtime,
        }
    }

    /// Unless it `is_early`, the module may have been opened with `RTLD_DEEPBIND`, and prefer its own dependencies.
    fn patch(&self, module: &Module, is_early: bool) {
        let got = Got::of(*module);
        // What has been done to its imports since is the program's doing, and a hook of its own looks unresolved.
        let is_done =
            |it: GotEntry| it.is_call() && self.entries.binary_search(&it.target()).is_ok();
        if self.skips_own_module && module.contains(Self::new as *const () as usize)
            || !is_early && got.entries().any(is_done)
        {
            return;
        }
        let asks_system = |import: &GotEntry| {
            let version = import.version().map_or(&[][..], CStr::to_bytes);
            version.starts_with(b"GLIBC_") || version.starts_with(b"CXXABI_")
        };
        let will_bind = |import: &GotEntry, it: &Redirection| {
            let suits = match import.version() {
                None => is_early && it.real.version.is_none(),
                asked => {
                    asks_system(import) && (it.real.version.is_none() || it.real.version == asked)
                }
            };
            suits
                && (it.real.is_libc || is_early)
                && (module.symbols()).is_some_and(|own| own.find(it.name).is_none())
        };
        for import in got.entries() {
            let target = import.target();
            // The names are read only where it matters, since few of their pages are mapped yet.
            if (import.is_unresolved() || self.addresses.binary_search(&target).is_ok())
                && let name = import.name()
                && let Ok(at) = self.redirections.binary_search_by_key(&name, |it| it.name)
                && let it = &self.redirections[at]
                && (import.target() == it.real.address || import.is_unresolved() && will_bind(&import, it))
                && (it.real.is_known || asks_system(&import))
                // SAFETY: the wrapper does what the real function does.
                && unsafe { import.redirect(it.entry) }.is_ok()
            {
                IS_INSTALLED.store(true, Release);
            }
        }
    }
}
