//! The Trace Event JSON that Perfetto and Chrome read.
//!
//! Each call is a `B` and an `E` event, and they always balance. Times are microseconds with three
//! decimals, from the earliest start of any call or wait: viewers drop negative times, and a double cannot
//! hold the nanoseconds of a time of day.
//!
//! Viewers sort a thread's events by time before they pair them, so its times must never fall.

mod calls;
mod element;
mod phases;
mod thread_states;
mod waits;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::AtomicU64;

use fdr_indexer::{Log, Warning};

use crate::text::Text;
use crate::timeline::{Timeline, key_of};
use crate::{Error, Options, too_large};
use calls::Calls;
use element::{WithoutFirstComma, element_start, microseconds};

/// The bytes of the log in one part. Its text is about ten times as large.
const PART_BYTES: usize = 48 << 10;
/// Calls and events, at about 150 bytes each. Perfetto takes more from its own format.
const VIEWER_LIMIT: u64 = 3_000_000;

pub(crate) fn write(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    write_for(VIEWER_LIMIT, log, options, out)
}

fn write_for(
    viewer_limit: u64,
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let timeline = Timeline::without_labels(log, PART_BYTES)?;
    let mut opening = b"{\"displayTimeUnit\":\"ns\",\"otherData\":{\"log_start_us\":".to_vec();
    microseconds(timeline.time(log.clock().start_tick()), &mut opening).text("},\"traceEvents\":[");
    out.write_all(&opening)?;

    let mut elements = WithoutFirstComma::new(out);
    elements.write_all(&thread_names(log))?;
    let count = AtomicU64::new(0);
    timeline.write(&mut elements, || Calls::new(log.symbols(), &count))?;
    let waits = waits::write(log, &timeline, &options.stacks, &mut elements)?;
    let phases = phases::write(log, &timeline, &mut elements)?;
    let states = thread_states::write(log, &timeline, &mut elements)?;
    out.write_all(b"\n]}\n")?;
    let samples = (log.samples().count() as u64, "samples");
    let mut warnings = crate::events::left_out("Trace Event JSON", &[samples]);
    warnings.extend(timeline.shift_warning());
    let count = count.into_inner() + waits + phases + states;
    warnings.extend(too_large("a viewer of JSON", "slices", count, viewer_limit));
    Ok(warnings)
}

fn thread_names(log: &Log) -> Vec<u8> {
    let mut out = Vec::new();
    let threads = log.threads().iter().map(key_of).chain(log.side_threads());
    for (pid, tid, incarnation) in BTreeSet::from_iter(threads) {
        if let Some(name) = log.thread_name(pid, tid, incarnation) {
            element_start("thread_name", "M", (pid, tid), &mut out);
            out.text("0,\"args\":{\"name\":")
                .json_string(name)
                .text("}}");
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use fdr_indexer::WarningKind;

    use super::*;

    #[test]
    fn a_trace_that_is_too_large_for_its_viewer_is_whole_and_gets_a_warning() {
        let path = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../testdata/formats/phases-v1.fdr"
        );
        let log = Log::open(path).unwrap();
        let written_for = |limit| {
            let mut out = Vec::new();
            let mut warnings = write_for(limit, &log, &Options::default(), &mut out).unwrap();
            warnings.retain(|warning| warning.kind == WarningKind::TooLarge);
            (String::from_utf8(out).unwrap(), warnings.pop())
        };
        let (whole, _) = written_for(u64::MAX);
        let starts =
            ["B", "b", "i"].map(|phase| whole.matches(&format!(r#""ph":"{phase}""#)).count());
        let slices = starts.iter().sum::<usize>() as u64;
        assert!(written_for(slices).1.is_none());
        let (text, warning) = written_for(slices - 1);
        assert_eq!(text, whole);
        let said = format!("has {slices} slices, and a viewer of JSON may fail beyond about");
        assert!(warning.unwrap().message.contains(&said));
    }
}
