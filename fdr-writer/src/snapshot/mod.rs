//! The one routine that turns a ring into a log, whoever's ring it is. It only reads the ring.

mod calls;
mod capture;
mod file;
mod tables;

use std::collections::HashSet;
use std::io::{self, Write};

use fdr_format::{Extension, Header};

pub use file::write_file;

use crate::os;
use crate::ring::{BufferCopy, MAX_TEXT_BYTES, Owner, Ring, ThreadSummary};
use calls::CallBlocks;
use capture::Capture;
use tables::Tables;

/// What a snapshot is asked for.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    reason: &'a str,
    is_live: bool,
}

impl<'a> Request<'a> {
    /// A snapshot whose log gives `reason` as why it was taken.
    pub fn new(reason: &'a str) -> Self {
        Self { reason: &reason[..reason.floor_char_boundary(MAX_TEXT_BYTES)], is_live: false }
    }

    /// Says that the ring's threads are running, so that the kernel has their present names.
    pub fn of_live_process(self) -> Self {
        Self { is_live: true, ..self }
    }
}

/// What a snapshot wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Entries, exits and custom events in the log.
    pub events: u64,
    /// Events that were recorded, and are not in the log.
    pub overwritten_events: u64,
    /// Events that could not be recorded.
    pub dropped_events: u64,
    /// Buffers that were cut off the ring, or made no sense from some point on.
    pub damaged_buffers: u64,
}

pub fn write(ring: &Ring, request: &Request, out: &mut dyn Write) -> io::Result<Summary> {
    // Counted before the buffers are chosen, so that nothing too new for the log is taken for lost.
    let census = calls::Census::take(ring);
    let mut capture = Capture::take(ring);
    let clock = ring.calibration();
    let capacity = calls::max_block_bytes(ring).max(tables::MAX_BLOCK_BYTES);
    out.write_all(&Header::fdr(5, clock.ticks_per_second, capacity as u64).to_bytes())?;

    let mut blocks = CallBlocks::new(clock);
    let mut next_block = |blocks: &mut CallBlocks| capture.find_map(|copy: &BufferCopy| blocks.encode(copy));
    let mut next = next_block(&mut blocks);
    let (mut owner, tick) = next.unwrap_or((Owner::default(), clock.tick));

    let mut named = HashSet::new();
    let mut opening = Tables::new(out, &clock, owner, tick);
    let reason = request.reason.as_bytes();
    opening.add(&Extension::LogStart { tick, unix_nanoseconds: clock.unix_at(tick), reason })?;
    add_function_names(&mut opening, ring, &mut named)?;
    add_thread_names(&mut opening, ring, request)?;
    opening.finish()?;

    while let Some((block_owner, _)) = next {
        out.write_all(blocks.bytes())?;
        owner = block_owner;
        next = next_block(&mut blocks);
    }

    let unseen = blocks.unseen_losses(&census);
    let mut closing = Tables::new(out, &clock, owner, blocks.latest_tick().max(tick));
    add_function_names(&mut closing, ring, &mut named)?;
    closing.add(&Extension::LogEnd {
        overwritten_events: unseen.overwritten,
        dropped_events: unseen.dropped,
        dropped_names: ring.dropped_names(),
    })?;
    closing.finish()?;
    out.flush()?;

    let seen = blocks.summary();
    Ok(Summary {
        events: seen.events,
        overwritten_events: seen.overwritten_events.saturating_add(unseen.overwritten),
        dropped_events: seen.dropped_events.saturating_add(unseen.dropped),
        damaged_buffers: seen.damaged_buffers + ring.missing_buffers() as u64,
    })
}

fn add_function_names(tables: &mut Tables, ring: &Ring, named: &mut HashSet<u32>) -> io::Result<()> {
    ring.names().filter(|function| named.insert(function.id)).try_for_each(|function| {
        tables.add(&Extension::FunctionName {
            id: function.id,
            line: function.line,
            name: &function.name,
            file: &function.file,
        })
    })
}

fn add_thread_names(tables: &mut Tables, ring: &Ring, request: &Request) -> io::Result<()> {
    let namespace = request.is_live.then(|| os::identity().namespace);
    ring.threads().filter(|thread| thread.has_buffer).try_for_each(|thread| {
        let is_visible = thread.is_live && Some(thread.namespace) == namespace;
        let present = is_visible.then(|| present_name(&thread)).flatten();
        let Owner { pid, tid, incarnation } = thread.owner;
        let name = present.as_deref().unwrap_or(thread.name.as_bytes());
        tables.add(&Extension::ThreadName { pid, tid, incarnation, name })
    })
}

fn present_name(thread: &ThreadSummary) -> Option<Vec<u8>> {
    let Owner { pid, tid, .. } = thread.owner;
    let mut name = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop_if(|last| *last == b'\n');
    Some(name)
}
