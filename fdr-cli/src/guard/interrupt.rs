//! Ends a command on `SIGINT`, `SIGTERM` or `SIGHUP`: says what became of the output, and dies by that signal.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use super::pending::Pending;
use crate::diagnostics::say;

/// Standard error may be a pipe that nobody reads.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(2);

/// The signal, or 0. The handler itself sets it, so it is known before the end of a pipe that the same Ctrl-C closed.
#[derive(Clone, Default)]
pub struct Received(Arc<AtomicUsize>);

impl Received {
    /// Installs the handlers, and starts a thread that waits for them.
    pub fn listen(&self, output: Pending) -> io::Result<()> {
        // With a handler, a write beyond `ulimit -f` fails like one to a full disk.
        flag::register(SIGXFSZ, Arc::default())?;
        let mut signals = Signals::new([0; 0])?;
        let handle = signals.handle();
        thread::Builder::new()
            .stack_size(128 << 10)
            .spawn(move || signals.forever().next().map(|signal| end(signal, &output)))?;
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            if !is_ignored(signal) {
                handle.add_signal(signal)?;
                flag::register_usize(signal, Arc::clone(&self.0), signal as usize)?;
            }
        }
        Ok(())
    }

    /// Does not return if a signal has come.
    pub fn exit_if_set(&self, output: &Pending) {
        if let signal @ 1.. = self.0.load(SeqCst) {
            end(signal as c_int, output);
        }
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

fn end(signal: c_int, output: &Pending) -> ! {
    // The waiting thread and the command may both get here.
    static ENDING: Mutex<()> = Mutex::new(());
    let _only_thread = ENDING.lock();
    let name = low_level::signal_name(signal).unwrap_or("a signal");
    let message = match output.abandon() {
        Some(outcome) => format!("interrupted by {name}; {outcome}"),
        None => format!("interrupted by {name}"),
    };
    let (printed, wait) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        say("error", message);
        printed.send(())
    });
    let _ = wait.recv_timeout(MESSAGE_TIMEOUT);
    // A shell stops its loop only if the command died by the signal.
    let _ = low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}
