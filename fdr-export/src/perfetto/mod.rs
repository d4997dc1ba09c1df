//! Perfetto's own format: a stream of protobuf packets.
//!
//! All packets are one sequence. Names are interned once, ahead of their use, and each packet carries
//! its track and its whole time, so parts need no state from each other.

mod calls;
mod packet;
mod phases;
mod samples;
mod tracks;

use std::io::Write;

use fdr_indexer::{Log, Warning, WarningKind};

use crate::timeline::{Stacks, Timeline};
use crate::{Error, Options, too_large};
use calls::Calls;
use tracks::Tracks;

/// Calls, events and samples. The engine in the browser has 4 GB.
const VIEWER_LIMIT: u64 = 5_000_000;
/// The engine drops slices that are nested deeper.
const DEEPEST: u32 = 512;

pub(crate) fn write(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let timeline = Timeline::of(log)?;
    let stacks = Stacks::of(log, &options.stacks)?;
    let tracks = Tracks::of(log);

    let mut opening = Vec::new();
    packet::begin_sequence(&mut opening);
    tracks.describe(log, &timeline, &mut opening);
    calls::intern_labels(&timeline, &mut opening);
    out.write_all(&opening)?;
    timeline.write(out, || Calls::new(&tracks))?;
    phases::write(log, &timeline, &tracks, out)?;
    let samples = samples::write(&stacks, &timeline, &tracks, out)?;

    let count = timeline.calls() + timeline.events() + samples;
    let mut warnings: Vec<_> = timeline.warnings().collect();
    warnings.extend(too_large("Perfetto", "slices", count, VIEWER_LIMIT));
    if timeline.depth() > DEEPEST {
        let message = format!(
            "calls nest {} deep, and Perfetto shows only {DEEPEST} levels; \
             cut them with --function or --min-duration",
            timeline.depth()
        );
        warnings.push(Warning::new(WarningKind::TooLarge, None, message));
    }
    Ok(warnings)
}

fn flush_if_large(bytes: &mut Vec<u8>, out: &mut dyn Write) -> std::io::Result<()> {
    if bytes.len() > 1 << 16 {
        out.write_all(bytes)?;
        bytes.clear();
    }
    Ok(())
}
