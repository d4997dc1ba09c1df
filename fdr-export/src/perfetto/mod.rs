//! Perfetto's own format: a stream of protobuf packets.
//!
//! All packets are one sequence. Names are interned once, ahead of their use, and each packet carries
//! its track and its whole time, so parts need no state from each other.

mod calls;
mod compact;
mod names;
mod packet;
mod phases;
mod samples;
mod thread_states;
mod tracks;
mod waits;

use std::io::Write;

use fdr_indexer::{Log, Thread, Warning, WarningKind};

use crate::timeline::{Stacks, Timeline};
use crate::{Error, Options, too_large};
use calls::Calls;
use names::Names;
use tracks::Tracks;
use waits::Waits;

/// Calls, events and samples. The engine in the browser has 4 GB.
const VIEWER_LIMIT: u64 = 5_000_000;
/// How much of the phases or samples is written at once.
const BATCH_BYTES: usize = 128 << 10;
/// The engine drops slices that are nested deeper.
const MAX_DEPTH: u32 = 512;

pub(crate) fn write(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let timeline = Timeline::with_labels(log)?;
    let stacks = (log.samples().map(|it| it.frames)).chain(crate::timeline::waits::stacks(log));
    let stacks = Stacks::of(log, stacks, &options.stacks)?;
    let tracks = Tracks::of(log);

    let mut opening = Vec::new();
    packet::begin_sequence(&mut opening);
    out.write_all(&opening)?;
    opening.clear();
    tracks.describe(log, &timeline, &mut opening);
    calls::intern_labels(&timeline, &mut opening);
    // Names from a map take no room in the log.
    let log_bytes: usize = log.threads().iter().map(Thread::size).sum();
    compact::compact(&mut opening, log_bytes / 16);
    out.write_all(&opening)?;
    let mut names = Names::of(&stacks, &timeline);
    let mut waits = Waits {
        timeline: &timeline,
        tracks: &tracks,
        stacks: &stacks,
        names: &mut names,
    };
    let marks = waits.write_ends(out)?;
    timeline.write(out, || Calls::new(&tracks))?;
    let waits = marks + waits.write_starts(out)?;
    let phases = phases::write(log, &timeline, &tracks, out)?;
    let states = thread_states::write(log, &timeline, &tracks, out)?;
    let samples = samples::write(&stacks, names, &timeline, &tracks, out)?;

    let count = timeline.calls() + timeline.events() + samples + waits + phases + states;
    let mut warnings = Vec::from_iter(timeline.shift_warning());
    warnings.extend(timeline.label_warning());
    warnings.extend(too_large("Perfetto", "slices", count, VIEWER_LIMIT));
    if timeline.depth() > MAX_DEPTH {
        let message = format!(
            "calls nest {} deep, and Perfetto shows only {MAX_DEPTH} levels; \
             cut them with --function or --min-duration",
            timeline.depth()
        );
        warnings.push(Warning::new(WarningKind::TooDeep, None, message));
    }
    Ok(warnings)
}
