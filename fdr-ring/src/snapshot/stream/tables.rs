//! A stream's tables: its start, the names of threads and functions, and what was switched off.

use std::io;

use super::Drainer;
use crate::ring::{Owner, ThreadSummary};
use crate::snapshot::OffInterval;
use crate::snapshot::tables::Tables;
use crate::{os, snapshot};

const REASON: &str = "stream";
/// The date also drifts a little, as the rate is refined and the clock is slewed.
const MIN_STEP_NANOSECONDS: u64 = 10_000_000;

impl Drainer {
    /// Writes the opening tables, unless that is done. Their block needs a real thread as its `owner`.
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
        if unix.abs_diff(self.calibration.unix) < MIN_STEP_NANOSECONDS {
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
        let (referenced, clock) = (&mut self.blocks.referenced, &self.calibration);
        let (before, length) = (referenced.unnamed(), self.batch.len());
        let mut tables = Tables::new(&mut self.batch, clock, Owner::default(), clock.tick);
        referenced.write_names(&self.ring, self.resolver, &mut tables)?;
        tables.finish()?;
        self.unnamed = referenced.unnamed();
        if self.unnamed == before {
            self.batch.truncate(length);
        }
        Ok(())
    }

    pub(super) fn add_switched_off(&mut self, intervals: &[OffInterval]) -> io::Result<()> {
        if intervals.is_empty() {
            return Ok(());
        }
        (intervals.iter()).for_each(|interval| self.blocks.referenced.add(interval.id));
        let (owner, clock) = (self.owner.unwrap_or_default(), &self.calibration);
        let mut tables = Tables::new(&mut self.batch, clock, owner, clock.tick);
        (intervals.iter()).try_for_each(|interval| tables.add(&interval.entry()))?;
        tables.finish()
    }
}
