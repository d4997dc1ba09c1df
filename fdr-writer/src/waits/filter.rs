//! Reads a seccomp filter before the program installs it. If it forbids what a record takes, the process records no waits.

use std::ffi::c_long;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use fdr_ring::os;
use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD,
    BPF_RET, sock_filter, sock_fprog,
};

/// What a thread needs to join a recording, and to walk its stack.
#[cfg(target_pointer_width = "64")]
const NEEDED: &[c_long] = &[
    libc::SYS_futex,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_rt_sigprocmask,
];
#[cfg(not(target_pointer_width = "64"))]
const NEEDED: &[c_long] = &[];
const AUDIT_ARCH: u32 = if cfg!(target_arch = "aarch64") {
    0xc000_00b7
} else {
    0xc000_003e
};

static FORBIDS_WAITS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn forbids_waits() -> bool {
    FORBIDS_WAITS.load(Relaxed)
}

/// Takes the first arguments of a system call that installs a filter.
#[cold]
pub fn notice(number: c_long, [first, second, program]: [usize; 3]) {
    let is_strict = match number {
        libc::SYS_prctl => second == libc::SECCOMP_MODE_STRICT as usize,
        _ => first as u32 == libc::SECCOMP_SET_MODE_STRICT,
    };
    if is_strict || !forbids_waits() && allows_needed(program) == Some(false) {
        FORBIDS_WAITS.store(true, SeqCst);
    }
}

/// `None` if the kernel will refuse the `sock_fprog` at `address`, because it cannot be read.
fn allows_needed(address: usize) -> Option<bool> {
    let is_readable = |start: usize, bytes| {
        let mut places = (0..bytes).step_by(4096).chain([bytes - 1]);
        start != 0 && places.all(|at| os::compare_memory(start.wrapping_add(at) & !3, 0).is_some())
    };
    os::keeping_errno(|| {
        is_readable(address, size_of::<sock_fprog>()).then_some(())?;
        // SAFETY: it is readable, and holds only a number and a pointer.
        let sock_fprog { len, filter } = unsafe { (address as *const sock_fprog).read_unaligned() };
        (len > 0 && is_readable(filter.addr(), usize::from(len) * size_of::<sock_filter>()))
            .then_some(())?;
        // SAFETY: so many instructions are readable.
        let fetch =
            |at: usize| (at < len.into()).then(|| unsafe { filter.add(at).read_unaligned() });
        Some(
            NEEDED
                .iter()
                .all(|&number| allows(fetch, number as u32) == Some(true)),
        )
    })
}

/// Runs the filter on a call whose arguments are zeros. `None` at an instruction that filters seldom have.
fn allows(fetch: impl Fn(usize) -> Option<sock_filter>, number: u32) -> Option<bool> {
    let (mut at, mut value) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = fetch(at)?;
        let branch = |is_true| usize::from(if is_true { jt } else { jf });
        at += 1 + match u32::from(code) {
            BPF_RET => {
                let action = k & libc::SECCOMP_RET_ACTION_FULL;
                return Some([libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_LOG].contains(&action));
            }
            code if code == BPF_LD | BPF_ABS => {
                value = [number, AUDIT_ARCH]
                    .get(k as usize / 4)
                    .copied()
                    .unwrap_or(0);
                0
            }
            code if code == BPF_ALU | BPF_AND => {
                value &= k;
                0
            }
            code if code == BPF_JMP | BPF_JA => k as usize,
            code if code == BPF_JMP | BPF_JEQ => branch(value == k),
            code if code == BPF_JMP | BPF_JGT => branch(value > k),
            code if code == BPF_JMP | BPF_JGE => branch(value >= k),
            code if code == BPF_JMP | BPF_JSET => branch(value & k != 0),
            _ => return None,
        };
    }
}
