//! Keeps a failure of `fdr` itself, such as a lack of memory, from being reported as the program's exit status.

#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use super::{helper, signals};

static STATUS: AtomicI32 = AtomicI32::new(0);

/// From now on, an abort or a panic ends this process with `status`.
pub fn exit_on_failure_like(status: ExitStatus) {
    extern "C" fn on_abort(_: libc::c_int) {
        let status = ExitStatus::from_raw(STATUS.load(SeqCst));
        status.signal().into_iter().for_each(signals::die_by);
        helper::exit(
            status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
        )
    }
    STATUS.store(status.into_raw(), SeqCst);
    // SAFETY: the handler makes only async-signal-safe calls. `abort` unblocks the signal.
    unsafe { libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t) };
    std::panic::set_hook(Box::new(|panic| {
        crate::diagnostics::say("error", panic.to_string().replace('\n', " "));
        std::process::abort()
    }));
}
