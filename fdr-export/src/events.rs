//! What the formats that list events share.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fdr_format::FunctionKind;
use fdr_indexer::{Event, EventKind, Log, Warning, WarningKind};

use crate::{Error, Options, ordered};

/// Appends one event to the output. Each core has one.
pub(crate) trait EventEncoder {
    fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>);
}

/// Writes every event, and returns the number of [omissions](fdr_indexer::EventBatch::omissions).
pub(crate) fn write<E: EventEncoder>(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
    new_encoder: impl Fn() -> E + Sync,
) -> Result<u64, Error> {
    let omissions = AtomicU64::new(0);
    ordered::write(
        log.event_batches(options.order),
        out,
        new_encoder,
        |encoder, batch, output| {
            omissions.fetch_add(batch.omissions(), Relaxed);
            batch.for_each(
                #[inline(always)]
                |event| {
                    encoder.encode(event, &mut output.buffer);
                    output.flush_if_large();
                },
            );
            Ok(())
        },
    )?;
    Ok(omissions.into_inner())
}

/// For a [`left_out`] warning: what is lost when only a log's events are written.
pub(crate) const PAIRING_MARKS: &str = "marks of gaps, unwinding or calls that were already open";

/// The side records, which no list of events holds, for a [`left_out`] warning.
pub(crate) fn side_records(log: &Log) -> (u64, &'static str) {
    let what = match (log.stretches().next(), log.waits().next()) {
        (Some(_), Some(_)) => "samples, phases, thread states, waits and wake-ups",
        (Some(_), None) => "samples, phases and thread states",
        (None, Some(_)) => "samples, phases, waits and wake-ups",
        (None, None) => "samples and phases",
    };
    (log.side_records().count() as u64, what)
}

/// A warning that `format` has no place for those of `things` whose count is not 0.
pub(crate) fn left_out(format: &str, things: &[(u64, &str)]) -> Vec<Warning> {
    let listed: Vec<_> = things
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{what} ({count})"))
        .collect();
    let message = format!(
        "{format} output leaves out {}; -f fdr keeps everything",
        listed.join(", ")
    );
    Vec::from_iter((!listed.is_empty()).then(|| Warning::new(WarningKind::LeftOut, None, message)))
}

/// `llvm-xray`'s word for what an event is.
#[inline]
pub(crate) fn kind_name(kind: &EventKind<'_>) -> &'static str {
    match kind {
        EventKind::Function {
            kind: FunctionKind::Enter,
            ..
        } => "function-enter",
        EventKind::Function {
            kind: FunctionKind::Exit,
            ..
        } => "function-exit",
        EventKind::Function {
            kind: FunctionKind::TailExit,
            ..
        } => "function-tail-exit",
        EventKind::Function {
            kind: FunctionKind::EnterWithArguments,
            ..
        } => "function-enter-arg",
        EventKind::User {
            event_type: Some(_),
            ..
        } => "typed-event",
        _ => "custom-event",
    }
}
