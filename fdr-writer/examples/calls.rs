//! Makes a large log. Usage: `calls THREADS REQUESTS RING_BYTES LOG`.
//!
//! Each thread serves `REQUESTS` requests, each of 64 calls and 1 KiB of log.

#[path = "../benches/workload/mod.rs"]
mod workload;

use std::error::Error;
use std::process::ExitCode;

workload::define_workload!(#[fdr_writer::trace]);

fn record(
    threads: &str,
    requests: &str,
    ring_bytes: &str,
    log: &str,
) -> Result<(), Box<dyn Error>> {
    fdr_writer::Config::new()
        .size(ring_bytes.parse()?)
        .try_start()?;
    let nanoseconds = workload::run(threads.parse()?, requests.parse()?, handle_request);
    println!("{nanoseconds:.2} ns/event");
    Ok(fdr_writer::snapshot(log)?)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [threads, requests, ring_bytes, log] = arguments.as_slice() else {
        eprintln!("usage: calls THREADS REQUESTS RING_BYTES LOG");
        return ExitCode::from(2);
    };
    if let Err(error) = record(threads, requests, ring_bytes, log) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
