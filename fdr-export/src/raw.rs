//! XRay's basic mode.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fdr_format::{BasicRecord, Header};
use fdr_indexer::{Event, EventKind, Log, SourceFormat, Warning};

use crate::events::{self, EventEncoder, PAIRING_MARKS, left_out};
use crate::{Error, Options};

pub(crate) fn write(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let mut header = Header::basic(version(log), log.clock().ticks_per_second());
    (header.constant_tsc, header.nonstop_tsc) =
        (log.header().constant_tsc, log.header().nonstop_tsc);
    out.write_all(&header.to_bytes())?;
    let encoder = Encoder {
        user_events: AtomicU64::new(0),
        large_cpus: AtomicU64::new(0),
    };
    let omissions = events::write(log, options, out, || &encoder)?;
    // Names from a map are not the log's, and the same map serves the output.
    let names = log.snapshot().map_or(0, |_| log.symbols().len() as u64);
    Ok(left_out(
        "raw",
        &[
            (encoder.user_events.into_inner(), "the program's events"),
            (names, "function names"),
            (encoder.large_cpus.into_inner(), "CPU numbers above 255"),
            (omissions, PAIRING_MARKS),
            events::side_records(log),
        ],
    ))
}

/// A basic-mode or YAML input keeps its version, unless it has pids, which only version 3 can hold.
fn version(log: &Log) -> u16 {
    let has_pids = log.threads().iter().any(|thread| thread.pid() != 0);
    match (log.format(), log.header().version) {
        (SourceFormat::Basic | SourceFormat::Yaml, old @ (1 | 2)) if !has_pids => old,
        _ => 3,
    }
}

struct Encoder {
    user_events: AtomicU64,
    large_cpus: AtomicU64,
}

impl EventEncoder for &Encoder {
    #[inline(always)]
    fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>) {
        let &Event {
            pid,
            tid,
            cpu,
            tick,
            function: id,
            ..
        } = event;
        let EventKind::Function {
            kind, arguments, ..
        } = event.kind
        else {
            self.user_events.fetch_add(1, Relaxed);
            return;
        };
        if cpu > u8::MAX.into() {
            self.large_cpus.fetch_add(1, Relaxed);
        }
        out.extend_from_slice(
            &BasicRecord::Function {
                kind,
                id,
                cpu: cpu as u8,
                tick,
                tid,
                pid,
            }
            .to_bytes(),
        );
        for value in arguments.iter() {
            out.extend_from_slice(
                &BasicRecord::Argument {
                    id,
                    tid,
                    pid,
                    value,
                }
                .to_bytes(),
            );
        }
    }
}
