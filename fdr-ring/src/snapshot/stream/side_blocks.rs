//! What a stream holds beside calls: samples, waits, phases, and time off the CPU.

use std::collections::HashSet;
use std::io;

use super::{BATCH_BYTES, Drainer};
use crate::ring::Owner;
use crate::snapshot::samples::Queue;
use crate::snapshot::tables::preamble;

impl Drainer {
    /// Takes up to a batch of samples and one of waits, and returns whether there were any.
    pub(super) fn drain_samples(&mut self) -> io::Result<bool> {
        Ok(self.drain_queue(Queue::Samples)? | self.drain_queue(Queue::Waits)?)
    }

    fn drain_queue(&mut self, queue: Queue) -> io::Result<bool> {
        self.sample_copies.clear();
        let reader = &mut self.sample_readers[queue as usize];
        reader.read(BATCH_BYTES / 8, &mut self.sample_copies);
        reader.set_drained();
        let owners = || self.sample_copies.iter().map(|(sample, _)| sample.owner);
        let Some(first) = owners().next() else {
            return Ok(false);
        };
        let owners = owners().collect();
        self.open(first)?;
        self.name_side_threads(owners)?;
        let start = (&self.calibration, self.calibration.tick);
        self.sample_blocks
            .write((queue, &self.sample_copies), start, &mut self.batch)?;
        self.mark();
        self.flush()?;
        Ok(true)
    }

    /// Writes the cycles and phases that have been copied.
    pub(super) fn add_phases(&mut self) -> io::Result<()> {
        let owners = self.phases.owners();
        let Some(&first) = owners.iter().min_by_key(|owner| owner.incarnation) else {
            return Ok(());
        };
        self.open(first)?;
        self.name_side_threads(owners)?;
        let tick = self.blocks.latest_tick().max(self.calibration.tick);
        let preamble = preamble(&self.calibration, self.owner.unwrap_or(first), tick);
        self.phases.write(&preamble, &mut self.batch)?;
        self.mark();
        self.flush()
    }

    /// They wait in the ring until the log has been opened.
    pub(super) fn add_state_intervals(&mut self) -> io::Result<()> {
        if self.owner.is_some() && self.state_intervals.drain(&self.ring) {
            let start = (&self.calibration, self.calibration.tick);
            self.state_intervals.write(
                &self.ring,
                self.sample_blocks.threads_without_slots(),
                start,
                &mut self.batch,
            )?;
            self.mark();
        }
        Ok(())
    }

    /// Names those of the threads that have had no samples or phases before.
    fn name_side_threads(&mut self, mut new: HashSet<Owner>) -> io::Result<()> {
        new.retain(|&owner| self.side_threads.insert(owner));
        if new.is_empty() {
            return Ok(());
        }
        let threads = self
            .ring
            .threads()
            .filter(|thread| new.contains(&thread.owner));
        self.add_thread_names(threads.collect())
    }
}
