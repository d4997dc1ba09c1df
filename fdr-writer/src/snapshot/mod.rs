//! The one routine that turns a ring into a log, whoever's ring it is. It only reads the ring.

mod calls;
mod capture;
mod file;
#[cfg(all(loom, test))]
mod loom_tests;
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
        Self {
            reason: &reason[..reason.floor_char_boundary(MAX_TEXT_BYTES)],
            is_live: false,
        }
    }

    /// Says that the ring's threads are running, so that the kernel has their present names.
    pub fn of_live_process(self) -> Self {
        Self {
            is_live: true,
            ..self
        }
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

    let earliest_held = capture.earliest_held_tick();
    let mut blocks = CallBlocks::new(clock);
    let mut next_block =
        |blocks: &mut CallBlocks| capture.find_map(|copy: &BufferCopy| blocks.encode(copy));
    let mut next = next_block(&mut blocks);
    let (mut owner, tick) = next.unwrap_or((Owner::default(), clock.tick));
    let tick = earliest_held.map_or(tick, |held| held.min(tick));

    let mut named = HashSet::new();
    let mut opening = Tables::new(out, &clock, owner, tick);
    let reason = request.reason.as_bytes();
    opening.add(&Extension::LogStart {
        tick,
        unix_nanoseconds: clock.unix_at(tick),
        reason,
    })?;
    add_function_names(&mut opening, ring, &mut named)?;
    opening.finish()?;
    write_thread_names(out, ring, request, tick)?;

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

fn add_function_names(
    tables: &mut Tables,
    ring: &Ring,
    named: &mut HashSet<u32>,
) -> io::Result<()> {
    ring.names()
        .filter(|function| named.insert(function.id))
        .try_for_each(|function| {
            tables.add(&Extension::FunctionName {
                id: function.id,
                line: function.line,
                name: &function.name,
                file: &function.file,
            })
        })
}

/// Each name has a block of its own thread, at the log's first tick. `llvm-xray account` begins with
/// any thread, and refuses records older than the first that it meets.
fn write_thread_names(
    out: &mut dyn Write,
    ring: &Ring,
    request: &Request,
    tick: u64,
) -> io::Result<()> {
    let namespace = request.is_live.then(|| os::identity().namespace);
    for thread in ring.threads().filter(|thread| thread.has_buffer) {
        let is_visible = thread.is_live && Some(thread.namespace) == namespace;
        let present = is_visible.then(|| present_name(&thread)).flatten();
        let Owner {
            pid,
            tid,
            incarnation,
        } = thread.owner;
        let name = present.as_deref().unwrap_or(thread.name.as_bytes());
        let mut tables = Tables::new(out, &ring.calibration(), thread.owner, tick);
        tables.add(&Extension::ThreadName {
            pid,
            tid,
            incarnation,
            name,
        })?;
        tables.finish()?;
    }
    Ok(())
}

fn present_name(thread: &ThreadSummary) -> Option<Vec<u8>> {
    let Owner { pid, tid, .. } = thread.owner;
    let mut name = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop_if(|last| *last == b'\n');
    Some(name)
}
