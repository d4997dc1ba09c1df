//! Copies the ring's cycles and phases, for a snapshot or a stream, and writes them as side blocks.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use fdr_format::extension::SideKind;
use fdr_format::{Extension, Preamble, SideWriter};

use super::calls::CallBlocks;
use super::tables::Tables;
use crate::calibration::Calibration;
use crate::clock::Clock;
use crate::os;
use crate::ring::{Owner, PhaseRecord, Queued, Ring, ThreadSummary};

/// How long a stream waits for a record that is half written.
const HALF_WRITTEN_TIMEOUT: Duration = Duration::from_millis(500);
/// About a block.
const BATCH: usize = 512;

/// Cycles and phases on their way to a log.
#[derive(Default)]
pub struct PhaseCopies {
    ended: Vec<PhaseRecord>,
    open: Vec<PhaseRecord>,
    /// The first ticket that has not been looked at.
    next_ticket: u64,
    awaited_since: Option<Instant>,
    /// How many the log should have, once the last copy is taken.
    begun: u64,
    dropped: u64,
    /// A tick at which the open ones of live threads were open.
    now: Option<u64>,
    written: u64,
}

impl PhaseCopies {
    /// All that the ring holds.
    pub fn take(ring: &Ring, is_live: bool) -> Self {
        let mut copies = Self::default();
        copies.take_rest(ring, is_live);
        copies
    }

    /// Copies the open ones, and all that have ended since the last [`Self::drain`].
    pub fn take_rest(&mut self, ring: &Ring, is_live: bool) {
        let Some(region) = ring.phases() else { return };
        self.now = is_live.then(|| present_tick(&ring.calibration())).flatten();
        let open = region.open_phases();
        let held = region.held_tickets();
        let before = self.ended.len();
        // Newest first, so that none is copied without what was around it.
        for ticket in (self.first_unseen(&held)..held.end).rev() {
            match region.queued(ticket) {
                Queued::Record(record) if record.id() <= open.newest_id => self.ended.push(record),
                Queued::Overwritten => break,
                _ => {}
            }
        }
        self.ended[before..].reverse();
        let ended: HashSet<_> = self.ended.iter().map(PhaseRecord::id).collect();
        self.open = open.records;
        self.open.retain(|record| !ended.contains(&record.id()));
        self.begun = open.newest_id.saturating_sub(open.half_written);
        (self.next_ticket, self.dropped) = (held.end, region.dropped());
    }

    /// Copies some that have ended, and frees their places. Returns whether there were any.
    pub fn drain(&mut self, ring: &Ring) -> bool {
        let Some(region) = ring.phases() else {
            return false;
        };
        let (held, first) = (region.held_tickets(), self.next_ticket);
        for ticket in (self.first_unseen(&held)..held.end).take(BATCH) {
            match region.queued(ticket) {
                Queued::Record(record) => self.ended.push(record),
                Queued::Awaited
                    if self
                        .awaited_since
                        .get_or_insert_with(Instant::now)
                        .elapsed()
                        < HALF_WRITTEN_TIMEOUT =>
                {
                    break;
                }
                _ => {}
            }
            (self.next_ticket, self.awaited_since) = (ticket + 1, None);
        }
        if self.next_ticket != first {
            region.set_streamed(self.next_ticket);
        }
        self.next_ticket != first
    }

    /// Writers that wait for a stream hold tickets beyond the queue, so it may have some from before `held`.
    fn first_unseen(&self, held: &Range<u64>) -> u64 {
        self.next_ticket
            .max(held.start.saturating_sub(held.end - held.start))
    }

    pub fn fills_a_block(&self) -> bool {
        self.ended.len() >= BATCH
    }

    /// The threads of those that are yet to be written.
    pub fn owners(&self) -> HashSet<Owner> {
        self.ended
            .iter()
            .chain(&self.open)
            .map(PhaseRecord::owner)
            .collect()
    }

    /// Has each open one last until its thread's last sign of life, which in a live process is now.
    pub fn extend_open(&mut self, ring: &Ring, calls: &CallBlocks) {
        let mut last: HashMap<_, _> = self
            .open
            .iter()
            .map(|record| (record.owner(), calls.latest_tick_of(record.owner())))
            .collect();
        let of_phases = self
            .ended
            .iter()
            .chain(&self.open)
            .map(|record| (record.owner(), record.end_tick()));
        let waiting: HashSet<_> = last.keys().copied().collect();
        let living = ring
            .threads()
            .filter(|thread| waiting.contains(&thread.owner) && is_running(thread));
        for (owner, tick) in
            of_phases.chain(living.filter_map(|thread| Some((thread.owner, self.now?))))
        {
            last.entry(owner).and_modify(|last| *last = tick.max(*last));
        }
        for record in &mut self.open {
            record.extend_to(last[&record.owner()]);
        }
    }

    /// Writes the copies, and forgets them.
    pub fn write(&mut self, preamble: &Preamble, out: &mut dyn Write) -> io::Result<()> {
        let (mut side, mut bytes) = (SideWriter::new(preamble), Vec::new());
        for record in self.ended.drain(..).chain(self.open.drain(..)) {
            let added = record.with_phase(|phase| side.add(&Extension::Phase(phase), &mut bytes));
            self.written += u64::from(added.is_some());
            out.write_all(&bytes)?;
            bytes.clear();
        }
        side.finish(&mut bytes);
        out.write_all(&bytes)
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// Counts those that a log with `in_log` of them lacks.
    pub fn add_losses(&self, in_log: u64, tables: &mut Tables) -> io::Result<()> {
        let (overwritten, dropped) = (self.begun.saturating_sub(in_log), self.dropped);
        if overwritten == 0 && dropped == 0 {
            return Ok(());
        }
        tables.add(&Extension::Lost {
            kind: SideKind::Phase,
            overwritten,
            dropped,
        })
    }
}

/// The present tick, unless only the program can tell it.
fn present_tick(clock: &Calibration) -> Option<u64> {
    (clock.source != Calibration::SCRIPTED).then(|| Clock::of(clock).now())
}

/// Whether the kernel shows the thread as alive. The ring takes a zombie for live.
fn is_running(thread: &ThreadSummary) -> bool {
    let Owner { pid, tid, .. } = thread.owner;
    let state = || {
        let status = std::fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
        let after_name = status.rsplit(|&byte| byte == b')').next()?;
        after_name.get(1).copied()
    };
    thread.is_live
        && thread.namespace == os::identity().namespace
        && !matches!(state(), None | Some(b'Z' | b'X'))
}

#[cfg(all(loom, test))]
#[test]
fn a_copy_has_whole_phases_with_their_cycles_and_counts_no_loss() {
    use fdr_format::extension::Phase;

    use super::loom_tests::{model, ring_with_phases};
    use crate::ring::Ending;

    model(1, || {
        let ring = ring_with_phases();
        let writer = loom::thread::spawn(move || {
            let region = ring.phases().unwrap();
            let begin = |tick: u8, cycle| {
                let (mut phase, name) = (Phase::default(), [tick]);
                (phase.start_tick, phase.cycle, phase.name) = (tick.into(), cycle, &name);
                region.open(PhaseRecord::new(&phase)).unwrap()
            };
            let end = |(slot, id)| {
                region.close(
                    slot,
                    id,
                    Ending {
                        tick: 9,
                        is_known: true,
                        phases_so_far: 0,
                    },
                )
            };
            let cycle = begin(1, 0);
            end(begin(2, cycle.1));
            end(cycle);
        });
        let copies = PhaseCopies::take(&ring, false);
        let records = copies.ended.iter().chain(&copies.open);
        let check = |phase: Phase| {
            let end = if phase.unfinished { phase.id } else { 9 };
            assert_eq!(
                (phase.start_tick, phase.end_tick, phase.name),
                (phase.id, end, &[phase.id as u8][..])
            );
            phase.id
        };
        let mut ids: Vec<_> = records
            .map(|record| record.with_phase(check).unwrap())
            .collect();
        ids.sort_unstable();
        assert!(
            [1, 2].starts_with(&ids) && ids.len() as u64 >= copies.begun,
            "{ids:?}"
        );
        writer.join().unwrap();
    });
}
