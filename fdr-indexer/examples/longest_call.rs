//! Prints each thread's longest call.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let log = fdr_indexer::Log::open(std::env::args().nth(1).ok_or("give a log")?)?;
    for thread in log.threads() {
        let calls = thread.calls();
        let timed = calls.filter_map(|call| Some((call.duration_ticks()?, call.function)));
        if let Some((ticks, id)) = timed.max() {
            let (name, ns) = (log.symbols().name(id), log.clock().nanoseconds(ticks));
            println!("thread {}: {name} took {ns} ns", thread.tid());
        }
    }
    Ok(())
}
