//! What an event through `#[trace]` costs, beside a bare `rdtsc`. Prints one JSON object.
//!
//! Every repeat measures every case, and a ratio compares two cases of the same repeat. A recording
//! run includes its threads' set-up, and wraps the default ring.

mod workload;

use workload::{EVENTS_PER_REQUEST, keep, run};

const REPEATS: usize = 21;
const REQUESTS: u64 = 30_000;

mod traced {
    crate::workload::define_workload!(#[fdr_writer::trace]);
}

mod untraced {
    crate::workload::define_workload!();
}

#[cfg(target_arch = "x86_64")]
fn read_clock() -> usize {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() as usize }
}

#[cfg(not(target_arch = "x86_64"))]
fn read_clock() -> usize {
    std::hint::black_box(std::time::Instant::now());
    0
}

/// Reads the clock as often as a traced request does, and does nothing else.
fn bare_clock(x: usize) -> usize {
    for _ in 0..EVENTS_PER_REQUEST {
        keep(read_clock());
    }
    x
}

/// One repeat, in nanoseconds per event.
struct Repeat {
    rdtsc: f64,
    trace: f64,
    rdtsc_all_cores: f64,
    trace_all_cores: f64,
    untraced: f64,
    not_recording: f64,
}

fn measure(cores: usize) -> Result<Repeat, fdr_writer::Error> {
    let untraced = run(1, REQUESTS, untraced::handle_request);
    let not_recording = run(1, REQUESTS, traced::handle_request);
    fdr_writer::Config::new().try_start()?;
    let repeat = Repeat {
        rdtsc: run(1, REQUESTS, bare_clock),
        trace: run(1, REQUESTS, traced::handle_request),
        rdtsc_all_cores: run(cores, REQUESTS, bare_clock),
        trace_all_cores: run(cores, REQUESTS, traced::handle_request),
        untraced,
        not_recording,
    };
    fdr_writer::stop();
    Ok(repeat)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cores = std::thread::available_parallelism()?.get();
    let repeats = (0..REPEATS)
        .map(|_| measure(cores))
        .collect::<Result<Vec<_>, _>>()?;
    let figure = |name: &str, value: fn(&Repeat) -> f64| {
        let mut values: Vec<f64> = repeats.iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        let [min, median, max] = [0, REPEATS / 2, REPEATS - 1].map(|rank| values[rank]);
        format!(r#"  "{name}": {{"min": {min:.3}, "median": {median:.3}, "max": {max:.3}}}"#)
    };
    let figures = [
        figure("rdtsc_ns", |repeat| repeat.rdtsc),
        figure("trace_ns", |repeat| repeat.trace),
        figure("trace_ratio", |repeat| repeat.trace / repeat.rdtsc),
        figure("rdtsc_all_cores_ns", |repeat| repeat.rdtsc_all_cores),
        figure("trace_all_cores_ns", |repeat| repeat.trace_all_cores),
        figure("trace_all_cores_ratio", |repeat| {
            repeat.trace_all_cores / repeat.rdtsc_all_cores
        }),
        figure("untraced_ns", |repeat| repeat.untraced),
        figure("not_recording_extra_ns", |repeat| {
            repeat.not_recording - repeat.untraced
        }),
    ];
    println!(
        "{{\n  \"cores\": {cores},\n  \"repeats\": {REPEATS},\n{}\n}}",
        figures.join(",\n")
    );
    Ok(())
}
