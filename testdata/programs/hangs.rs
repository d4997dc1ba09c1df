//! Two threads are stuck at locks of Rust's, in the way that the argument names. It prints its pid, and lives until stdin ends.

use std::hint::black_box;
use std::sync::{Arc, Barrier, Mutex, RwLock, mpsc};
use std::thread::Builder;
use std::time::Duration;

static BOTH: Barrier = Barrier::new(2);
static STATICS: (Mutex<u64>, Mutex<u64>) = (Mutex::new(0), Mutex::new(0));

#[derive(Default)]
struct Bank {
    from: Mutex<u64>,
    to: Mutex<u64>,
    rates: RwLock<u64>,
}

#[inline(never)]
fn transfer(bank: &Bank, scene: &str) {
    let mut from = bank.from.lock().unwrap();
    BOTH.wait();
    *from += match scene {
        "readers" => *bank.rates.write().unwrap(),
        _ => *bank.to.lock().unwrap(),
    };
}

#[inline(never)]
fn audit(bank: &Bank) {
    let mut to = bank.to.lock().unwrap();
    BOTH.wait();
    *to += *bank.from.lock().unwrap();
}

#[inline(never)]
fn quote(bank: &Bank) {
    let rates = bank.rates.read().unwrap();
    BOTH.wait();
    *bank.from.lock().unwrap() += *rates;
}

#[inline(never)]
fn doze(bank: &Bank) {
    let mut to = bank.to.lock().unwrap();
    BOTH.wait();
    std::thread::sleep(Duration::from_secs(1000));
    *to += 1;
}

#[inline(never)]
fn forwards() {
    let mut first = STATICS.0.lock().unwrap();
    BOTH.wait();
    *first += *STATICS.1.lock().unwrap();
}

#[inline(never)]
fn backwards() {
    let mut second = STATICS.1.lock().unwrap();
    BOTH.wait();
    *second += *STATICS.0.lock().unwrap();
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    Builder::new().name(name.into()).spawn(work).unwrap();
}

fn main() {
    let scene: &str = std::env::args().nth(1).unwrap().leak();
    let (_jobs, queue) = mpsc::channel::<u64>();
    let queue = Arc::new(Mutex::new(queue));
    for queue in [queue.clone(), queue.clone(), queue] {
        spawn("pool", move || _ = black_box(queue.lock().unwrap().recv()));
    }
    let bank = Arc::new(Bank::default());
    let same = bank.clone();
    spawn("server", move || match scene {
        "healthy" => {}
        "statics" => forwards(),
        _ => transfer(black_box(&bank), scene),
    });
    spawn("rival", move || match scene {
        "healthy" => {}
        "statics" => backwards(),
        "readers" => quote(black_box(&same)),
        "sleeper" => doze(black_box(&same)),
        _ => audit(black_box(&same)),
    });
    println!("{}", std::process::id());
    _ = std::io::stdin().read_line(&mut String::new());
}
