//! The one routine that turns a ring into a log, whoever's ring it is. It only reads the ring.

mod calls;
mod capture;
mod file;
mod later_slots;
#[cfg(all(loom, test))]
pub(crate) mod loom_tests;
mod names;
mod off_cpu;
mod open_waits;
mod phases;
mod samples;
mod slow_calls;
mod stream;
mod tables;
mod toggle_history;
mod unfinished_wait;
#[cfg(all(test, not(loom)))]
mod waits_tests;
mod watermark;

use std::collections::HashSet;
use std::io::{self, Write};

use fdr_format::{Extension, Header};

pub use file::{refuse_ring_file, write_file, write_file_making_room, write_whole};
pub use names::{CodeName, NoResolver, Resolver};
pub use off_cpu::Alias;
pub use slow_calls::SlowCalls;
pub use stream::{Stream, Streamed, SuspendedStream};
pub use toggle_history::{OffInterval, ToggleHistory};
pub use unfinished_wait::{UnfinishedWait, WaitState};

use crate::calibration::Calibration;
use crate::clock::Clock;
use crate::os;
use crate::ring::{BufferCopy, Losses, MAX_TEXT_BYTES, Owner, Ring, SampleCopies, ThreadSummary};

use calls::CallBlocks;
use capture::Capture;
use off_cpu::StateIntervals;
use open_waits::OpenWaits;
use phases::PhaseCopies;
use samples::{Queue, SampleBlocks, SampleCounts};
use tables::Tables;

/// The samples are copied in pieces of 32 MiB.
const SAMPLE_WORDS_AT_ONCE: usize = 4 << 20;

/// What a snapshot is asked for.
#[derive(Clone)]
pub struct Request<'a> {
    resolver: &'a dyn Resolver,
    reason: &'a str,
    is_live: bool,
    has_stopped: bool,
    slow: Option<&'a SlowCalls>,
    pause: &'a dyn Fn(),
    /// For a file.
    max_bytes: u64,
    side_records_from: Option<u64>,
}

impl<'a> Request<'a> {
    /// A snapshot whose log gives `reason` as why it was taken.
    pub fn new(reason: &'a str, resolver: &'a dyn Resolver) -> Self {
        Self {
            resolver,
            has_stopped: false,
            reason: &reason[..reason.floor_char_boundary(MAX_TEXT_BYTES)],
            is_live: false,
            slow: None,
            pause: &|| (),
            max_bytes: u64::MAX,
            side_records_from: None,
        }
    }

    /// Says that the ring's threads are running, so that the kernel has their present names.
    pub fn of_live_process(self) -> Self {
        Self {
            is_live: true,
            ..self
        }
    }

    /// Says whether those threads have stopped recording, so that what is open may have ended since.
    pub fn has_stopped(self, has_stopped: bool) -> Self {
        Self {
            has_stopped,
            ..self
        }
    }

    /// Lists the calls as the snapshot's triggers, and has it hold their copies.
    pub fn for_calls(self, slow: &'a SlowCalls) -> Self {
        Self {
            slow: Some(slow),
            ..self
        }
    }

    /// Has `pause` called between short steps of the work, so that it can give the CPU up.
    pub fn pausing(self, pause: &'a dyn Fn()) -> Self {
        Self { pause, ..self }
    }

    /// With a `tick`, leaves out the waits, the states and the rule's samples from before it, or before the oldest call.
    pub fn side_records_from(self, tick: Option<u64>) -> Self {
        Self {
            side_records_from: tick,
            ..self
        }
    }

    /// Makes a larger file fail with [`io::ErrorKind::QuotaExceeded`].
    pub fn within(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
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
    /// Stack samples in the log.
    pub samples: u64,
    /// Stack samples that were overwritten or dropped.
    pub lost_samples: u64,
    /// Waits and wake-ups in the log.
    pub waits: u64,
    /// Cycles and phases in the log.
    pub phases: u64,
    /// Whether the supervisor that took the samples was gone long before the last event.
    pub is_end_unsampled: bool,
}

impl Summary {
    /// Counts the samples that the ring has had and the log lacks.
    fn after(self, loss_counts: SampleCounts) -> Self {
        Self {
            lost_samples: loss_counts.lost(self.samples),
            ..self
        }
    }

    fn with(self, unseen: Losses) -> Self {
        Self {
            overwritten_events: self.overwritten_events.saturating_add(unseen.overwritten),
            dropped_events: self.dropped_events.saturating_add(unseen.dropped),
            ..self
        }
    }
}

/// Frees the buffers of threads that died without running their destructors, and refines the tick rate and the date.
pub fn reap_and_recalibrate(ring: &Ring, clock: Clock) {
    ring.reap(os::identity().namespace, usize::MAX, |it| {
        os::is_gone(it.pid, it.tid)
    });
    if matches!(clock, Clock::Counter) {
        ring.refine_calibration(clock, clock.now());
    }
    ring.update_date(clock);
}

/// Writes a log of the ring to `out`, while threads may go on recording.
pub fn write(ring: &Ring, request: &Request, out: &mut dyn Write) -> io::Result<Summary> {
    // Counted before the buffers are chosen, so that nothing too new for the log is taken for lost.
    let loss_counts = calls::LossCounts::take(ring);
    let none = SlowCalls::default();
    let slow = request.slow.unwrap_or(&none);
    let mut capture = Capture::take(ring, &slow.copies, request.pause);
    let mut open_waits = OpenWaits::take(ring, request);
    let mut phases = PhaseCopies::take(ring, request.is_live && !request.has_stopped);
    if request.is_live {
        watermark::wait_for(ring, || ring.samples()?.watermark());
    }
    let sample_counts = SampleCounts::take(ring);
    let samples_end = ring.samples().map_or(0, |samples| samples.end());
    let copy_samples = |start: u64, into: &mut SampleCopies| {
        into.clear();
        ring.samples().map_or(samples_end, |samples| {
            samples.copy(start..samples_end, u64::MAX, SAMPLE_WORDS_AT_ONCE, into)
        })
    };
    let mut samples = SampleCopies::default();
    let mut samples_copied = copy_samples(0, &mut samples);
    let mut waits = SampleCopies::default();
    if let Some(queue) = Queue::Waits.of(ring) {
        queue.copy(0..queue.end(), u64::MAX, usize::MAX, &mut waits);
    }
    open_waits.without(waits.iter().map(|(wait, _)| (wait.owner, wait.weight)));
    let mut state_intervals = StateIntervals::take(ring, request.is_live);
    open_waits.inspect(request);
    let clock = ring.calibration();
    out.write_all(&header(ring, &clock))?;

    let earliest_held = capture.earliest_held_tick();
    let mut blocks = CallBlocks::new(clock, ring.clock_cost());
    // Their names come first, for a log that is cut short.
    capture.held().for_each(|copy| {
        (request.pause)();
        blocks.referenced.add_all(copy);
    });
    let mut next_block = |blocks: &mut CallBlocks| {
        capture.find_map(|copy: &BufferCopy| {
            (request.pause)();
            slow.admits(copy).then(|| blocks.encode(copy))?
        })
    };
    let mut next = next_block(&mut blocks);
    let (mut owner, tick) = next.unwrap_or((Owner::default(), clock.tick));
    let tick = earliest_held.map_or(tick, |held| held.min(tick));
    // A rule's snapshot has no use for what the rule has recorded before the oldest call.
    let first_start = slow.calls.iter().map(|call| call.trigger.start).min();
    let oldest_call = first_start.map_or(tick, |start| start.min(tick));
    let since = request.side_records_from.or(first_start.map(|_| 0));
    let since = since.map_or(0, |since| since.max(oldest_call));
    let is_wanted = samples::filter_since(ring, since);
    samples.retain(&is_wanted);
    while samples.iter().next().is_none() && samples_copied < samples_end {
        samples_copied = copy_samples(samples_copied, &mut samples);
        samples.retain(&is_wanted);
    }
    waits.retain(|wait| wait.tick >= since);
    state_intervals.keep_since(since);
    let tick =
        (samples.iter().chain(waits.iter())).fold(tick, |tick, (sample, _)| tick.min(sample.tick));

    let mut opening = Tables::new(out, &clock, owner, tick);
    opening.add(&log_start(&clock, tick, request.reason))?;
    opening.add_filter(&ring.settings())?;
    for call in &slow.calls {
        blocks.referenced.add(call.trigger.id);
        let Owner {
            pid,
            tid,
            incarnation,
        } = call.trigger.owner;
        opening.add(
            &Extension::Trigger {
                pid,
                tid,
                incarnation,
                id: call.trigger.id,
                cut_short: call.is_cut_short,
                start_tick: call.trigger.start,
                end_tick: call.trigger.end,
                limit_ticks: call.limit_ticks,
            }
            .unfinished_if(slow.are_unfinished),
        )?;
    }
    // A ring of the first release gives every name that was stored in it.
    if ring.flags().is_none() {
        ring.names().for_each(|it| blocks.referenced.add(it.id));
    }
    (blocks.referenced).write_names(ring, request.resolver, &mut opening)?;
    opening.finish()?;
    // A slow call's thread may have nothing left in the ring, and not even a slot.
    let mut threads: Vec<_> = ring.threads().collect();
    let mut missing: HashSet<_> = slow.calls.iter().map(|call| call.trigger.owner).collect();
    let sampled: HashSet<_> = (samples.iter().chain(waits.iter()))
        .map(|(sample, _)| sample.owner)
        .chain(open_waits.0.iter().map(|it| it.thread.owner))
        .collect();
    let is_sampled =
        |thread: &ThreadSummary| samples_copied < samples_end || sampled.contains(&thread.owner);
    let phased = phases.owners();
    let awaited: HashSet<_> = open_waits.0.iter().flat_map(|it| &it.holders).collect();
    threads.retain(|thread| {
        missing.remove(&thread.owner)
            || thread.has_buffer
            || awaited.contains(&(thread.owner.pid, thread.owner.tid))
            || phased.contains(&thread.owner)
            || is_sampled(thread)
    });
    threads.extend(missing.into_iter().map(|owner| ThreadSummary {
        owner,
        ..ThreadSummary::default()
    }));
    let namespace = request.is_live.then(|| os::identity().namespace);
    write_thread_names(out, threads.into_iter(), &clock, namespace, tick)?;

    while let Some((block_owner, _)) = next {
        out.write_all(blocks.bytes())?;
        owner = block_owner;
        next = next_block(&mut blocks);
    }

    let mut sample_blocks = SampleBlocks::new(*ring, request.resolver);
    sample_blocks.write((Queue::Samples, &samples), (&clock, tick), out)?;
    while samples_copied < samples_end {
        samples_copied = copy_samples(samples_copied, &mut samples);
        samples.retain(&is_wanted);
        sample_blocks.write((Queue::Samples, &samples), (&clock, tick), out)?;
    }

    sample_blocks.write((Queue::Waits, &waits), (&clock, tick), out)?;
    open_waits.settle(ring, &blocks);
    sample_blocks.write_open(&open_waits, (&clock, tick), out)?;
    state_intervals.write(
        ring,
        sample_blocks.threads_without_slots(),
        (&clock, tick),
        out,
    )?;

    phases.extend_open(ring, &blocks);
    phases.write(
        &tables::preamble(&clock, owner, blocks.latest_tick().max(tick)),
        out,
    )?;

    let unseen = blocks.unseen_losses(&loss_counts);
    let mut closing = Tables::new(out, &clock, owner, blocks.latest_tick().max(tick));
    let switched_off = ToggleHistory::default().finish(ring);
    (switched_off.iter()).for_each(|interval| blocks.referenced.add(interval.id));
    (blocks.referenced).write_names(ring, request.resolver, &mut closing)?;
    for interval in switched_off {
        closing.add(&interval.entry())?;
    }
    sample_counts.add_losses(sample_blocks.counts, &mut closing)?;
    phases.add_losses(phases.written(), &mut closing)?;
    state_intervals.add_losses(ring, &mut closing)?;
    blocks.add_event_cost(&mut closing)?;
    close(closing, ring, request, unseen)?;
    out.flush()?;

    let mut summary = blocks.summary().with(unseen);
    summary.damaged_buffers += ring.missing_buffers() as u64;
    summary.phases = phases.written();
    [summary.samples, summary.waits] = sample_blocks.counts;
    let watermark = ring.samples().and_then(|samples| samples.watermark());
    summary.is_end_unsampled = watermark
        .is_some_and(|it| blocks.latest_tick().saturating_sub(it) > clock.ticks_per_second);

    Ok(summary.after(sample_counts))
}

fn header(ring: &Ring, clock: &Calibration) -> [u8; Header::SIZE] {
    let capacity = calls::max_block_bytes(ring).max(tables::MAX_BLOCK_BYTES);
    Header::fdr(5, clock.ticks_per_second, capacity as u64).to_bytes()
}

fn log_start<'a>(clock: &Calibration, tick: u64, reason: &'a str) -> Extension<'a> {
    Extension::LogStart {
        tick,
        unix_nanoseconds: clock.unix_at(tick),
        reason: reason.as_bytes(),
    }
}

fn close(mut tables: Tables, ring: &Ring, request: &Request, unseen: Losses) -> io::Result<()> {
    // Nobody will take the triggers that wait in a dead ring.
    let abandoned = if request.is_live {
        0
    } else {
        ring.waiting_triggers()
    };
    if let count @ 1.. = ring.missed_triggers().saturating_add(abandoned) {
        tables.add(&Extension::MissedTriggers { count })?;
    }
    tables.add(&Extension::LogEnd {
        overwritten_events: unseen.overwritten,
        dropped_events: unseen.dropped,
        dropped_names: ring.dropped_names(),
    })?;
    tables.finish()
}

/// Each name has a block of its own thread, at the log's first tick. `llvm-xray account` begins with
/// any thread, and refuses records older than the first that it meets.
fn write_thread_names(
    out: &mut dyn Write,
    threads: impl Iterator<Item = ThreadSummary>,
    clock: &Calibration,
    namespace: Option<u64>,
    tick: u64,
) -> io::Result<()> {
    for thread in threads {
        let is_visible = thread.is_live && Some(thread.namespace) == namespace;
        let present = is_visible.then(|| present_name(&thread)).flatten();
        let Owner {
            pid,
            tid,
            incarnation,
        } = thread.owner;
        let name = present.as_deref().unwrap_or(thread.name.as_bytes());
        let mut tables = Tables::new(out, clock, thread.owner, tick);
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
