//! Prints each thread's longest call.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let log = fdr_indexer::Log::open(std::env::args().nth(1).ok_or("usage: longest_call LOG")?)?;
    for thread in log.threads() {
        let complete = thread
            .calls()
            .filter_map(|call| Some((call.duration_ticks()?, call.function)));
        let Some((ticks, function)) = complete.max() else {
            continue;
        };
        let (name, nanoseconds) = (log.symbols().name(function), log.clock().nanoseconds(ticks));
        println!("thread {}: {name} took {nanoseconds} ns", thread.tid());
    }
    Ok(())
}
