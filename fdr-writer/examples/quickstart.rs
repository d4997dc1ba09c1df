//! A small service that records itself. Usage: `quickstart LOG`.
//!
//! Three workers share 60 requests. One of those misses the cache, and is slow.

use std::hint::black_box;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use fdr_writer::trace;

const WORKERS: u32 = 3;
const REQUESTS: u32 = 60;
const UNCACHED: u32 = 42;

struct Store;

#[trace]
impl Store {
    fn get(&self, key: u32) -> u64 {
        if key == UNCACHED {
            fdr_writer::event(format!("cache miss for key {key}"));
            self.read_from_disk();
        }
        compute(2_000)
    }

    fn read_from_disk(&self) {
        thread::sleep(Duration::from_millis(5));
    }
}

#[trace(arg = id)]
fn handle_request(store: &Store, id: u32) {
    let key = parse(id);
    reply(store.get(key));
}

#[trace]
fn parse(id: u32) -> u32 {
    compute(1_000);
    id
}

#[trace]
fn reply(value: u64) {
    compute(500 + value % 500);
}

fn compute(steps: u64) -> u64 {
    (0..steps).map(black_box).sum()
}

fn main() -> ExitCode {
    let Some(log) = std::env::args_os().nth(1) else {
        eprintln!("usage: quickstart LOG");
        return ExitCode::from(2);
    };
    fdr_writer::start();

    thread::scope(|threads| {
        for worker in 0..WORKERS {
            let requests = (worker..REQUESTS).step_by(WORKERS as usize);
            thread::Builder::new()
                .name(format!("worker-{worker}"))
                .spawn_scoped(threads, || {
                    requests.for_each(|id| handle_request(&Store, id))
                })
                .expect("cannot start a worker");
        }
    });

    match fdr_writer::snapshot(log) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
