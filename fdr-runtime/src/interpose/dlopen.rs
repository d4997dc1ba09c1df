//! Interposes `dlopen`, `dlmopen` and `dlsym`, to find the modules that do not call `__gmon_start__`.
//!
//! The loader tells by the return address whose `RUNPATH`, `$ORIGIN` and `RTLD_NEXT` are meant. So each interposer
//! only chooses a function and jumps to it. That is a wrapper if the caller makes no difference. After any other load,
//! the thread's next `dlsym` looks at the modules.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use fdr_writer::internal::lookup;

use crate::loader::link_map::{self, LinkMap, is_musl};
use crate::loader::next::{Next, next};
use crate::{host, modules};

next! {
    DLOPEN: c"dlopen" as unsafe extern "C-unwind" fn(*const c_char, c_int) -> *mut c_void;
    DLMOPEN: c"dlmopen" as unsafe extern "C-unwind" fn(c_long, *const c_char, c_int) -> *mut c_void;
    DLSYM: c"dlsym" as unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
}

/// The [`thread_bit`] of each thread that has loaded something since its last scan of the modules.
static PENDING: AtomicU64 = AtomicU64::new(0);
static HAS_NAMESPACES: AtomicBool = AtomicBool::new(false);

/// Defines `$name`, which calls `$choose` with its first three arguments and its return address, and jumps to the result.
macro_rules! interpose {
    ($($name:ident by $choose:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "mov rcx, [rsp]",
                "push rdi; .cfi_adjust_cfa_offset 8",
                "push rsi; .cfi_adjust_cfa_offset 8",
                "push rdx; .cfi_adjust_cfa_offset 8",
                "call {}",
                "pop rdx; .cfi_adjust_cfa_offset -8",
                "pop rsi; .cfi_adjust_cfa_offset -8",
                "pop rdi; .cfi_adjust_cfa_offset -8",
                "jmp rax",
                ".cfi_endproc",
                sym $choose,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "bti c",
                "stp x2, x30, [sp, -32]!",
                ".cfi_def_cfa_offset 32",
                ".cfi_offset x30, -24",
                "stp x0, x1, [sp, 16]",
                "mov x3, x30",
                "bl {}",
                "mov x16, x0",
                "ldp x0, x1, [sp, 16]",
                "ldp x2, x30, [sp], 32",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                sym $choose,
            );
        }
    )*};
}

interpose! {
    dlopen by choose_dlopen;
    dlmopen by choose_dlmopen;
    dlsym by choose_dlsym;
}

/// Threads that share a bit may each do the other's scan.
fn thread_bit() -> u64 {
    1 << ((host::this_thread() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58)
}

/// Takes the place of a function that the C library lacks.
extern "C" fn fail() -> usize {
    0
}

/// Says whether the load can go through a wrapper. If not, it leaves the scan to `dlsym`.
///
/// # Safety
/// `path` must be null or terminated.
unsafe fn should_wrap(path: *const c_char, flags: c_int) -> bool {
    if path.is_null() || flags & libc::RTLD_NOLOAD != 0 {
        return false;
    }
    // SAFETY: the path is terminated, and is not null.
    let path = unsafe { CStr::from_ptr(path) }.to_bytes();
    // musl searches alike for every caller.
    let ignores_caller = is_musl() || path.contains(&b'/') && !path.contains(&b'$');
    if !ignores_caller {
        PENDING.fetch_or(thread_bit(), Relaxed);
    }
    ignores_caller
}

unsafe extern "C" fn choose_dlopen(path: *const c_char, flags: c_int) -> *const () {
    unsafe extern "C-unwind" fn wrapper(path: *const c_char, flags: c_int) -> *mut c_void {
        // SAFETY: the program gave these arguments for the real function.
        let open = |real: unsafe extern "C-unwind" fn(_, _) -> _| unsafe { real(path, flags) };
        scan_after_load(DLOPEN.get().map(open).unwrap_or_default())
    }
    match DLOPEN.get() {
        None => fail as _,
        // SAFETY: `dlopen` takes a path that is null or terminated.
        Some(_) if unsafe { should_wrap(path, flags) } => wrapper as _,
        Some(real) => real as _,
    }
}

unsafe extern "C" fn choose_dlmopen(_: c_long, path: *const c_char, flags: c_int) -> *const () {
    unsafe extern "C-unwind" fn wrapper(
        namespace: c_long,
        path: *const c_char,
        flags: c_int,
    ) -> *mut c_void {
        // SAFETY: the program gave these arguments for the real function.
        let open = |real: unsafe extern "C-unwind" fn(_, _, _) -> _| unsafe {
            real(namespace, path, flags)
        };
        scan_after_load(DLMOPEN.get().map(open).unwrap_or_default())
    }
    let Some(real) = DLMOPEN.get() else {
        return fail as _;
    };
    HAS_NAMESPACES.store(true, Relaxed);
    // SAFETY: `dlmopen` takes a path that is null or terminated.
    match unsafe { should_wrap(path, flags) } {
        true => wrapper as _,
        false => real as _,
    }
}

extern "C" fn choose_dlsym(handle: *mut c_void, _: usize, _: usize, caller: usize) -> *const () {
    /// Our standard library asks whether the process has a function. The real one would clear a pending `dlerror`.
    unsafe extern "C" fn find(_default_scope: *mut c_void, name: *const c_char) -> usize {
        // SAFETY: `dlsym` takes a terminated name.
        lookup::find(unsafe { CStr::from_ptr(name) }).unwrap_or(0)
    }
    if link_map::is_own_code(caller) {
        return find as _;
    }
    // Allocators and sanitizers ask without a handle at any time, even from within the loader.
    if ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle)
        && PENDING.load(Relaxed) != 0
        && PENDING.fetch_and(!thread_bit(), Relaxed) & thread_bit() != 0
    {
        scan_after_load(handle);
    }
    DLSYM.get().map_or(fail as _, |real| real as _)
}

/// Takes in what has been loaded, and returns `handle`.
fn scan_after_load(handle: *mut c_void) -> *mut c_void {
    if !handle.is_null() {
        modules::catch_up();
        if HAS_NAMESPACES.load(Relaxed) {
            // SAFETY: glibc's handle is the module's entry in its list, and the program has yet to close it.
            modules::report_other_namespace(unsafe { &*handle.cast::<LinkMap>() });
        }
    }
    handle
}
