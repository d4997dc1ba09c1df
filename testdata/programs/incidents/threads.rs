//! Incidents in threaded Rust, on the plan of `stage.h`.
//!
//! By itself it is built with sleds. As a module of the tests it has their dependencies, and `#[trace]`.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, OnceLock, RwLock, mpsc};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io::Write, path::PathBuf};

const PLANTED: Duration = Duration::from_millis(300);

static CULPRIT_IS_READY: AtomicBool = AtomicBool::new(false);
/// Its folder in `/proc`.
static VICTIM: OnceLock<PathBuf> = OnceLock::new();
static MOMENT: OnceLock<()> = OnceLock::new();

fn until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::sleep(Duration::from_micros(500));
    }
}

#[inline(never)]
#[cfg_attr(test, fdr_writer::trace)]
fn handle(request: &mut dyn FnMut()) {
    request();
    black_box(());
}

fn slow(request: impl FnOnce()) {
    until(|| CULPRIT_IS_READY.load(SeqCst));
    VICTIM.get_or_init(|| fs::canonicalize("/proc/thread-self").unwrap());
    let mut request = Some(request);
    handle(&mut || request.take().unwrap()());
}

/// Does the slow work once the victim is blocked, and then wakes the innocents.
fn delay_victim(work: fn()) {
    CULPRIT_IS_READY.store(true, SeqCst);
    let state = |victim: &PathBuf| fs::read_to_string(victim.join("stat")).unwrap();
    until(|| VICTIM.get().is_some_and(|it| state(it).contains(") S ")));
    work();
    MOMENT.get_or_init(|| ());
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    body: impl FnOnce() + Send + 'scope,
) -> ScopedJoinHandle<'scope, ()> {
    let builder = thread::Builder::new().name(name.into());
    builder.spawn_scoped(scope, body).unwrap()
}

/// Runs a culprit and the victim's request.
fn behind(name: &str, culprit: impl FnOnce() + Send, request: impl FnOnce()) {
    thread::scope(|scope| {
        spawn(scope, name, culprit);
        slow(request);
    });
}

/// The same, for a culprit that holds a guard during its work.
fn behind_guard<G>(
    name: &str,
    lock: impl FnOnce() -> G + Send,
    work: fn(),
    request: impl FnOnce(),
) {
    let hold = || {
        let _guard = lock();
        delay_victim(work);
    };
    behind(name, hold, request);
}

#[inline(always)]
fn spin() {
    let mut spins = 0;
    while black_box(spins) < 50_000 {
        spins += 1;
    }
}

#[inline(never)]
#[cfg_attr(test, fdr_writer::trace)]
fn compact() {
    let start = Instant::now();
    while start.elapsed() < PLANTED {
        spin();
    }
}

#[inline(never)]
#[cfg_attr(test, fdr_writer::trace)]
fn back_off() {
    thread::sleep(PLANTED);
    black_box(());
}

#[inline(never)]
#[cfg_attr(test, fdr_writer::trace)]
fn flush_log() {
    let (start, mut file) = (Instant::now(), fs::File::create("000012.log").unwrap());
    while start.elapsed() < PLANTED {
        file.write_all(b"row\n").unwrap();
        file.sync_data().unwrap();
    }
}

#[inline(never)]
#[cfg_attr(test, fdr_writer::trace)]
fn innocent_audit(lock: &Mutex<()>) {
    let _guard = lock.lock();
    MOMENT.wait();
}

#[inline(never)]
#[cfg_attr(test, fdr_writer::trace)]
fn innocent_crunch() {
    spin();
    thread::sleep(Duration::from_millis(3));
}

fn plant(name: &str) {
    let (mutex, rwlock, changed) = (Mutex::new(false), RwLock::new(()), Condvar::new());
    match name {
        "mutex" => behind_guard("flusher", || mutex.lock(), flush_log, || drop(mutex.lock())),
        "rwlock" => behind_guard(
            "compactor",
            || rwlock.write(),
            compact,
            || drop(rwlock.read()),
        ),
        "condvar" => {
            let notify = || {
                delay_victim(back_off);
                *mutex.lock().unwrap() = true;
                changed.notify_all();
            };
            let wait = || drop(changed.wait_while(mutex.lock().unwrap(), |is_done| !*is_done));
            behind("retrier", notify, wait);
        }
        "channel" => {
            let (sender, receiver) = mpsc::channel();
            let send = || {
                delay_victim(compact);
                sender.send(()).unwrap();
            };
            behind("compactor", send, || receiver.recv().unwrap());
        }
        "scope" => {
            CULPRIT_IS_READY.store(true, SeqCst);
            slow(|| {
                thread::scope(|scope| {
                    spawn(scope, "innocent-part", innocent_crunch);
                    spawn(scope, "retrier", || delay_victim(back_off));
                });
            });
        }
        "join" => thread::scope(|scope| {
            let flusher = spawn(scope, "flusher", || delay_victim(flush_log));
            slow(|| flusher.join().unwrap());
        }),
        #[cfg(test)]
        "parking_lot" => {
            let mutex = parking_lot::Mutex::new(());
            behind_guard("retrier", || mutex.lock(), back_off, || drop(mutex.lock()));
        }
        _ => panic!("no incident {name}"),
    }
}

/// Plants an incident among the innocents.
pub fn run(name: &str) {
    let audit_lock = Mutex::new(());
    thread::scope(|scope| {
        spawn(scope, "innocent-1", || innocent_audit(&audit_lock));
        spawn(scope, "innocent-2", || innocent_audit(&audit_lock));
        spawn(scope, "innocent-3", || {
            while MOMENT.get().is_none() {
                innocent_crunch();
            }
        });
        spawn(scope, "server", || {
            (0..30).for_each(|_| handle(&mut || ()));
            plant(name);
        });
    });
}

#[cfg(not(test))]
fn main() {
    run(&std::env::args().nth(1).unwrap());
}
