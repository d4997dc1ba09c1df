//! What a span costs with our layer, with `tracing-chrome`, and with a bare registry. Prints one JSON object.
//!
//! A span is made, entered, left and closed, and each figure includes the registry's share. Every
//! repeat measures every case, and checks that both recorders kept every span.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use fdr_indexer::Log;
use tracing::Subscriber;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

const REPEATS: usize = 11;
const SPANS: u64 = 100_000;

fn nanoseconds_per_span(start: Instant) -> f64 {
    start.elapsed().as_nanos() as f64 / SPANS as f64
}

/// Returns when the spans began, and what each cost this thread.
fn run(subscriber: impl Subscriber + Send + Sync) -> (Instant, f64) {
    tracing::subscriber::with_default(subscriber, || {
        let start = Instant::now();
        for id in 0..SPANS {
            tracing::info_span!("handle", id).in_scope(|| black_box(id));
        }
        (start, nanoseconds_per_span(start))
    })
}

fn ours() -> Result<f64, Box<dyn Error>> {
    let (_, cost) = run(registry().with(fdr_tracing::layer()));
    fdr_tracing::stop();
    let mut bytes = Vec::new();
    fdr_tracing::snapshot_to(&mut bytes)?;
    let log = Log::from_bytes("the snapshot", bytes)?;
    let calls = log.threads().iter().flat_map(|thread| thread.calls());
    assert_eq!(calls.count() as u64, SPANS);
    Ok(cost)
}

/// The cost to the program's thread, and the time until its writer thread has caught up.
fn chrome() -> Result<(f64, f64), Box<dyn Error>> {
    let file = tempfile::NamedTempFile::new()?;
    let (layer, guard) = tracing_chrome::ChromeLayerBuilder::new()
        .file(file.path())
        .build();
    let (start, cost) = run(registry().with(layer));
    drop(guard);
    let written = nanoseconds_per_span(start);
    let text = std::fs::read_to_string(file.path())?;
    assert_eq!(text.matches(r#""ph":"E""#).count() as u64, SPANS);
    Ok((cost, written))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut bare, mut own, mut thread, mut written) = (vec![], vec![], vec![], vec![]);
    for _ in 0..REPEATS {
        bare.push(run(registry()).1);
        own.push(ours()?);
        let costs = chrome()?;
        thread.push(costs.0);
        written.push(costs.1);
    }
    let figures = serde_json::json!({
        "registry_ns": bare, "fdr_ns": own, "chrome_thread_ns": thread, "chrome_written_ns": written,
    });
    println!("{figures}");
    Ok(())
}
