//! Stands in for the calls that change namespaces and privileges, and keeps the recorder's threads out of them.
//!
//! The kernel refuses some to a process with several threads. Others change only their caller, and would
//! leave ours with more rights than the program. glibc then aborts if a `setgid` succeeds on only some threads.

use std::ffi::{c_char, c_int, c_ulong, c_void};

use fdr_writer::internal::{Absence, warn};
use libc::{gid_t, uid_t};

use crate::host;
use crate::interpose::next::Next;

macro_rules! stand_in {
    ($($name:ident $symbol:literal ($($argument:ident: $kind:ty),*) => $threads:expr;)*) => {
        #[allow(non_upper_case_globals)]
        mod next {
            use super::*;
            $(
                // SAFETY: each signature is that of the C library's header. `prctl` takes its further
                // arguments as if they were declared.
                pub static $name: Next<unsafe extern "C" fn($($kind),*) -> c_int> = unsafe { Next::new($symbol) };
            )*
        }

        /// The first call may be in a signal handler or a forked child, which cannot search.
        extern "C" fn find_all() {
            $(next::$name.get();)*
        }

        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $kind),*) -> c_int {
                // SAFETY: our caller keeps the C library's contract.
                let call = || next::$name.get().map_or(-1, |next| unsafe { next($($argument),*) });
                $threads.during(call)
            }
        )*
    };
}

/// What the recorder's threads do about a call.
enum Threads {
    Stay,
    Restart,
    End,
}

stand_in! {
    unshare c"unshare" (flags: c_int) => for_namespaces(flags);
    setns c"setns" (file: c_int, flags: c_int) => for_namespaces(flags);
    capset c"capset" (header: *mut c_void, data: *const c_void) => Threads::Restart;
    setuid c"setuid" (user: uid_t) => Threads::Restart;
    setgid c"setgid" (group: gid_t) => Threads::Restart;
    seteuid c"seteuid" (user: uid_t) => Threads::Restart;
    setegid c"setegid" (group: gid_t) => Threads::Restart;
    setreuid c"setreuid" (real: uid_t, effective: uid_t) => Threads::Restart;
    setregid c"setregid" (real: gid_t, effective: gid_t) => Threads::Restart;
    setresuid c"setresuid" (real: uid_t, effective: uid_t, saved: uid_t) => Threads::Restart;
    setresgid c"setresgid" (real: gid_t, effective: gid_t, saved: gid_t) => Threads::Restart;
    setgroups c"setgroups" (count: usize, groups: *const gid_t) => Threads::Restart;
    initgroups c"initgroups" (user: *const c_char, group: gid_t) => Threads::Restart;
    prctl c"prctl" (option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) => for_prctl(option);
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = find_all;

/// With another pid namespace for its children, a thread can start no more threads. So ours stay if they may.
fn for_namespaces(flags: c_int) -> Threads {
    let needs_one_thread = libc::CLONE_NEWUSER
        | libc::CLONE_THREAD
        | libc::CLONE_SIGHAND
        | libc::CLONE_VM
        | libc::CLONE_NEWNS;
    if flags & libc::CLONE_NEWPID == 0 || flags & needs_one_thread != 0 {
        Threads::Restart
    } else {
        Threads::Stay
    }
}

/// A seccomp filter may kill the program for what our threads do, or for starting one. Without privileges,
/// `PR_SET_NO_NEW_PRIVS` has to come before any filter, and before Landlock.
fn for_prctl(option: c_int) -> Threads {
    match option {
        libc::PR_SET_NO_NEW_PRIVS | libc::PR_SET_SECCOMP => Threads::End,
        _ => Threads::Stay,
    }
}

impl Threads {
    fn during(self, call: impl FnOnce() -> c_int) -> c_int {
        match self {
            Self::Restart if Absence::is_needed() => {
                let absence = host::unnoticed(Absence::begin).flatten();
                let result = call();
                host::unnoticed(|| end(absence));
                result
            }
            Self::End if Absence::is_needed() => {
                // Under the filter, even the warning might be forbidden.
                host::unnoticed(|| {
                    let absence = Absence::begin();
                    Absence::make_final();
                    end(absence);
                });
                call()
            }
            _ => call(),
        }
    }
}

fn end(absence: Option<Absence>) {
    if let Some(Err(cause)) = absence.map(Absence::end) {
        warn(format_args!(
            "process {} no longer follows `fdr ctl`: cannot start a thread: {cause}",
            std::process::id()
        ));
    }
}
