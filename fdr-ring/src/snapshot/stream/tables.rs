//! A stream's tables: its start, the names of threads and functions, and what was switched off.

use std::io;

use super::Drainer;
use crate::ring::{Owner, ThreadSummary};
use crate::snapshot::Stretch;
use crate::snapshot::tables::Tables;
use crate::{os, snapshot};

const REASON: &str = "stream";
/// The date also drifts a little, as the rate is refined and the clock is slewed.
const LEAST_STEP_NANOSECONDS: u64 = 10_000_000;

impl Drainer {
    /// The opening tables wait for a thread that they can borrow.
    pub(super) fn open(&mut self, owner: Owner) -> io::Result<()> {
        if self.owner.is_none() {
            self.owner = Some(owner);
            let tick = self.calibration.tick;
            let mut tables = Tables::new(&mut self.batch, &self.calibration, owner, tick);
            tables.add(&snapshot::log_start(&self.calibration, tick, REASON))?;
            tables.add_filter(&self.ring.settings())?;
            tables.finish()?;
            self.mark();
        }
        Ok(())
    }

    /// Repeats the log's start with another date, if a step of the clock or a suspend has moved that.
    pub(super) fn add_date(&mut self) -> io::Result<()> {
        let unix = self.ring.calibration().unix;
        if unix.abs_diff(self.calibration.unix) < LEAST_STEP_NANOSECONDS {
            return Ok(());
        }
        self.calibration.unix = unix;
        let (Some(owner), clock) = (self.owner, &self.calibration) else {
            return Ok(());
        };
        let tick = self.blocks.latest_tick().max(clock.tick);
        let mut tables = Tables::new(&mut self.batch, clock, owner, tick);
        tables.add(&snapshot::log_start(clock, clock.tick, REASON))?;
        tables.finish()
    }

    pub(super) fn add_thread_names(&mut self, threads: Vec<ThreadSummary>) -> io::Result<()> {
        let namespace = Some(os::identity().namespace);
        snapshot::write_thread_names(
            &mut self.batch,
            threads.into_iter(),
            &self.calibration,
            namespace,
            self.calibration.tick,
        )
    }

    /// The block belongs to no real thread, since `llvm-xray` misorders one that has many.
    pub(super) fn add_names(&mut self) -> io::Result<()> {
        let (mentioned, clock) = (&mut self.blocks.mentioned, &self.calibration);
        let (before, length) = (mentioned.unnamed(), self.batch.len());
        let mut tables = Tables::new(&mut self.batch, clock, Owner::default(), clock.tick);
        mentioned.write_names(&self.ring, self.resolver, &mut tables)?;
        tables.finish()?;
        self.unnamed = mentioned.unnamed();
        if self.unnamed == before {
            self.batch.truncate(length);
        }
        Ok(())
    }

    pub(super) fn add_switched_off(&mut self, stretches: &[Stretch]) -> io::Result<()> {
        if stretches.is_empty() {
            return Ok(());
        }
        (stretches.iter()).for_each(|stretch| self.blocks.mentioned.add(stretch.id));
        let (owner, clock) = (self.owner.unwrap_or_default(), &self.calibration);
        let mut tables = Tables::new(&mut self.batch, clock, owner, clock.tick);
        (stretches.iter()).try_for_each(|stretch| tables.add(&stretch.entry()))?;
        tables.finish()
    }
}
