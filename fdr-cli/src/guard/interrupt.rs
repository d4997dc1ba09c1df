//! Ends a command on `SIGINT`, `SIGTERM` or `SIGHUP`: says what became of the output, and dies by that signal.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use crate::diagnostics::say;
use crate::output;

/// Standard error may be a pipe that nobody reads.
const TIME_TO_SPEAK: Duration = Duration::from_secs(2);

/// The signal, or 0. The handler itself sets it, so it is known before the end of a pipe that the same Ctrl-C closed.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Begins to listen. Where that fails, the signals keep their usual effect.
pub fn listen() -> io::Result<()> {
    // With a handler, a write beyond `ulimit -f` fails like one to a full disk.
    flag::register(SIGXFSZ, Arc::default())?;
    let mut signals = Signals::new([0; 0])?;
    let handle = signals.handle();
    thread::Builder::new()
        .stack_size(128 << 10)
        .spawn(move || signals.forever().next().map(end))?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        if !is_ignored(signal) {
            handle.add_signal(signal)?;
            flag::register_usize(signal, Arc::clone(&RECEIVED), signal as usize)?;
        }
    }
    Ok(())
}

/// Does not return if a signal has come.
pub fn obey() {
    if let signal @ 1.. = RECEIVED.load(SeqCst) {
        end(signal as c_int);
    }
}

/// As under `nohup`, or in a script's background.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only writes the present one.
    unsafe {
        let mut present: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut present);
        present.sa_sigaction == libc::SIG_IGN
    }
}

fn end(signal: c_int) -> ! {
    static ENDING: Mutex<()> = Mutex::new(());
    let _turn = ENDING.lock();
    let name = low_level::signal_name(signal).unwrap_or("a signal");
    let message = match output::abandon() {
        Some(fate) => format!("interrupted by {name}; {fate}"),
        None => format!("interrupted by {name}"),
    };
    let (spoken, wait) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        say("error", message);
        spoken.send(())
    });
    let _ = wait.recv_timeout(TIME_TO_SPEAK);
    // A shell stops its loop only if the command died by the signal.
    let _ = low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}
