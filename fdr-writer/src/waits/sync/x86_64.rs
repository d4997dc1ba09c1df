//! Machine code for glibc's locks while they are uncontended. It takes the decisions of [`super::locks`] in a few
//! instructions, and leaves all else to the wrapper.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::locks::{forget_read_lock, glibc, note_read_lock};
use crate::sys::lookup;
use crate::waits::call::Wrapper;
use crate::waits::library::Library;

/// Stands in for `__libc_single_threaded` before glibc 2.32.
static NEVER: u8 = 0;

/// Makes a shortcut of `$line`s, in which `r11` points to the real function, the wrapper's entry, the function that
/// tries the lock, and the address of `__libc_single_threaded`. They go on to `2:` for the first, and `3:` for the second.
macro_rules! shortcut {
    ($($line:literal,)* $($name:ident = $value:expr),* $(; $helper:ident = $function:path)?) => {{
        static TARGETS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; _];
        #[unsafe(naked)]
        unsafe extern "C" fn code() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "mov r11, [rip + {targets}@GOTPCREL]",
                $($line,)*
                "2: jmp [r11]",
                "3: jmp [r11 + 8]",
                ".cfi_endproc",
                targets = sym TARGETS,
                $($name = const $value,)*
                $($helper = sym $function,)?
            )
        }
        (&TARGETS, code as unsafe extern "C" fn())
    }};
}

/// In a process with one thread, glibc takes a private mutex with no atomic instruction, but does not try one so.
macro_rules! lock {
    () => {
        shortcut!(
            "mov rax, [r11 + 24]",
            "test byte ptr [rdi + {KIND}], {SPECIAL}",
            "jnz 4f",
            "cmp byte ptr [rax], 0",
            "jne 4f",
            "5: push rdi; .cfi_adjust_cfa_offset 8",
            "call [r11 + 16]",
            "pop rdi; .cfi_adjust_cfa_offset -8",
            "test eax, eax",
            "jnz 6f",
            "ret",
            "6: mov r11, [rip + {targets}@GOTPCREL]",
            "jmp 3f",
            "4: mov eax, [rdi + {KIND}]",
            "cmp eax, {RECURSIVE}",
            "je 2f",
            "and eax, {SPECIAL} | {SHARED}",
            "cmp eax, {SHARED}",
            "je 5b",
            "cmp dword ptr [rdi], 0",
            "jne 3f",
            KIND = glibc::KIND * 4,
            SPECIAL = glibc::SPECIAL,
            RECURSIVE = libc::PTHREAD_MUTEX_RECURSIVE,
            SHARED = 128
        )
    };
}

macro_rules! unlock {
    () => {
        shortcut!(
            "mov eax, [rdi]",
            "and eax, {MASK}",
            "js 3f",
            "cmp eax, 2",
            "je 3f",
            MASK = glibc::WITHOUT_CEILING as i32
        )
    };
}

/// The lines that it is given end the call once the lock is taken.
macro_rules! try_first {
    ($($line:literal,)* $($name:ident = $function:path)?) => {
        shortcut!(
            "push rdi; .cfi_adjust_cfa_offset 8",
            "call [r11 + 16]",
            "pop rdi; .cfi_adjust_cfa_offset -8",
            "test eax, eax",
            "jnz 4f",
            $($line,)*
            "4: mov r11, [rip + {targets}@GOTPCREL]",
            "jmp 3f",
            $(; $name = $function)?
        )
    };
}

/// The code that takes the place of `wrapper`'s entry, if there is any.
pub fn shortcut(library: &Library, wrapper: &Wrapper) -> Option<usize> {
    library.is_glibc.then_some(())?;
    let ((targets, code), try_lock) = match wrapper.name.to_bytes() {
        b"pthread_mutex_lock" => (lock!(), library.try_lock?),
        b"mtx_lock" => (lock!(), library.try_lock?),
        b"pthread_mutex_unlock" => (unlock!(), library.try_lock?),
        b"mtx_unlock" => (unlock!(), library.try_lock?),
        b"pthread_rwlock_rdlock" => (
            try_first!("jmp {note}", note = note_read_lock),
            library.try_read?,
        ),
        b"pthread_rwlock_wrlock" => (try_first!("ret",), library.try_write?),
        b"pthread_rwlock_unlock" => (
            shortcut!(
                "mov eax, [rdi]",
                "test al, {WRITE_LOCKED}",
                "jnz 4f",
                "push rdi; .cfi_adjust_cfa_offset 8",
                "call {forget}",
                "pop rdi; .cfi_adjust_cfa_offset -8",
                "mov r11, [rip + {targets}@GOTPCREL]",
                "jmp [r11]",
                "4: cmp eax, {ONLY_WRITER}",
                "jne 3f",
                "test byte ptr [rdi + {WRITERS_FUTEX}], {FUTEX_USED}",
                "jnz 3f",
                WRITE_LOCKED = glibc::WRITE_LOCKED,
                ONLY_WRITER = glibc::ONLY_WRITER,
                WRITERS_FUTEX = glibc::WRITERS_FUTEX * 4,
                FUTEX_USED = glibc::FUTEX_USED;
                forget = forget_read_lock
            ),
            library.try_write?,
        ),
        _ => return None,
    };
    let values = [
        wrapper.real.load(Relaxed),
        wrapper.entry as usize,
        try_lock as usize,
        lookup::find(c"__libc_single_threaded").unwrap_or((&raw const NEVER).expose_provenance()),
    ];
    for (target, value) in targets.iter().zip(values) {
        target.store(value, Release);
    }
    Some(code as usize)
}
