//! Records real threads, signals and processes, and reads the logs back.

#![cfg(all(feature = "record", target_os = "linux", not(loom)))]

mod allocation;
mod backtraces;
mod calls;
mod llvm;
mod log;
mod losses;
mod macros;
mod processes;
mod ring_files;
mod rules;
mod sampling;
mod signals;
mod threads;
mod waits;

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fdr_writer::{Config, trace};

/// A test's turn with the process's one recorder.
struct Turn(#[allow(dead_code, reason = "held for its drop")] MutexGuard<'static, ()>);

impl Drop for Turn {
    fn drop(&mut self) {
        fdr_writer::stop();
    }
}

fn take_turn() -> Turn {
    static TURN: Mutex<()> = Mutex::new(());
    Turn(TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

fn record(config: Config) -> Turn {
    let turn = take_turn();
    config.try_start().unwrap();
    turn
}

/// A ring that no test wraps unless it means to.
fn roomy() -> Config {
    Config::new().size(4 << 20)
}

/// Buffers of 48 function records each.
fn tiny(buffers: usize) -> Config {
    Config::new().buffer_size(512).size(buffers * 512)
}

thread_local! {
    static TICK: Cell<u64> = const { Cell::new(0) };
}

/// Gives `config` a clock of nanoseconds that stands at `TICK`.
fn scripted(config: Config) -> Config {
    config.clock(|| TICK.get(), 1_000_000_000)
}

#[trace]
fn leaf() {}

#[trace(arg = number)]
fn numbered(number: u64) {}

fn on_thread(work: impl FnOnce() + Send + 'static) {
    std::thread::spawn(work).join().unwrap();
}

/// Far longer than anything takes, even on a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Calls `is_done` until it returns true. It fails after [`TIMEOUT`].
#[track_caller]
fn repeat_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < TIMEOUT, "timed out");
    }
}
