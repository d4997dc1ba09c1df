//! What the fuzz targets share. `fuzz/README.md` says how to run them.

#![forbid(unsafe_code)]

mod analyses;
mod exports;
mod harness;
mod reading;

use std::time::Duration;

use fdr_indexer::{Filter, Log};

pub use harness::{Choices, ScratchFile, run};

/// Takes a log down every path, and checks that they agree.
pub fn check_log(log: &Log, choices: &mut Choices) {
    let calls = reading::check(log, choices);
    let functions: Vec<_> = calls.iter().map(|call| call.function).collect();
    let mut log = log.clone();
    let mut other = log.clone();
    if choices.one_in(2) {
        let filter = some_filter(&log, &calls, choices);
        let Ok(cut) = log.cut(&filter) else { return };
        reading::check(&cut, choices);
        log = cut;
    }
    if choices.one_in(8) {
        other.set_tick_rate(choices.pick(&[1, 1000, 3_000_000_000, u64::MAX]));
    }
    let function = choices.pick(&functions);
    // One at a time, so that an input is quick, and the costly ones are rare.
    match choices.below(4) {
        0 => analyses::of_one(&log.into(), choices),
        1 => analyses::of_slow_calls(&log.into(), function, choices),
        2 if choices.one_in(2) => analyses::of_two(log, other, function, choices),
        _ => exports::check(&log, choices),
    }
}

/// A filter whose limits lie where the log has calls.
fn some_filter(log: &Log, calls: &[reading::Seen], choices: &mut Choices) -> Filter {
    let clock = log.clock();
    let time = |ticks| Duration::from_nanos(clock.nanoseconds(ticks));
    let since_start = |tick: u64| time(tick.saturating_sub(clock.start_tick()));
    let mut filter = Filter::default();
    if calls.is_empty() {
        filter.from = Some(Duration::from_micros(choices.below(1000) as u64));
        return filter;
    }
    let mut call = |odds| {
        let call = &calls[choices.below(calls.len())];
        choices.one_in(odds).then_some(call)
    };
    filter.from = call(2).map(|call| since_start(call.start));
    filter.to = call(2).map(|call| since_start(call.end));
    filter.min_duration = call(4).map(|call| time(call.self_ticks));
    filter.threads.extend(call(4).map(|call| call.thread.1));
    filter.functions.extend(call(4).map(|call| call.function));
    filter.only_calls = choices.one_in(4);
    filter
}
