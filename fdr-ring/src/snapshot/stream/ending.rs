//! Ends a stream, with the recording or after a failed write, and counts what it lacks.

use std::io;
use std::os::unix::fs::FileExt;

use super::{CLOSING_BYTES, Drainer, Mark, unwritten};
use crate::ring::{Losses, Owner, SampleReader};
use crate::snapshot::calls::LossCounts;
use crate::snapshot::open_waits::OpenWaits;
use crate::snapshot::samples::SampleCounts;
use crate::snapshot::tables::Tables;
use crate::snapshot::{self, Request, Summary};

impl Drainer {
    /// Has `add` take each buffer that is still held back or owned. Returns the counts from before.
    fn take_rest(&mut self, add: impl Fn(&mut Self) -> io::Result<()>) -> io::Result<LossCounts> {
        snapshot::reap_and_recalibrate(&self.ring, self.clock);
        let loss_counts = LossCounts::take(&self.ring);
        let (ring, newest) = (self.ring, self.ring.newest_generation());
        let rest = ring
            .buffers()
            .filter_map(|buffer| unwritten(&self.generations, buffer));
        let mut rest: Vec<_> = rest
            .filter(|&(generation, _)| generation <= newest)
            .collect();
        rest.sort_unstable();
        for (generation, index) in rest {
            if ring
                .buffer(index)
                .is_some_and(|buffer| buffer.copy(generation, &mut self.copy))
            {
                add(self)?;
            }
        }
        Ok(loss_counts)
    }

    /// The stream is still on, so no thread overwrites a buffer meanwhile.
    pub(super) fn close(&mut self) -> io::Result<Summary> {
        let (ring, loss_counts) = (self.ring, self.take_rest(Self::add_block)?);
        let request = Request::new("", self.resolver).of_live_process();
        let mut open_waits = OpenWaits::take(&ring, &request);
        let samples = SampleCounts::take(&ring);
        self.sample_readers
            .iter_mut()
            .for_each(SampleReader::finish);
        while self.drain_samples()? {}
        self.phases.take_rest(&ring, true);
        self.phases.extend_open(&ring, &self.blocks);
        self.add_phases()?;
        self.add_date()?;
        self.open(Owner::default())?;
        self.add_state_intervals()?;
        // One that has ended by now may have been drained.
        (open_waits.0).retain(|it| {
            ring.open_wait(&it.thread)
                .is_some_and(|now| now.start_tick == it.wait.start_tick)
        });
        open_waits.inspect(&request);
        open_waits.settle(&ring, &self.blocks);
        (self.side_threads).extend(open_waits.0.iter().map(|it| it.thread.owner));
        let start = (&self.calibration, self.calibration.tick);
        (self.sample_blocks).write_open(&open_waits, start, &mut self.batch)?;
        let owner = self.owner.unwrap_or_default();

        let intervals = std::mem::take(&mut self.history).finish(&ring);
        self.add_switched_off(&intervals)?;
        self.add_names()?;
        // A thread may have changed its name since its first block.
        let known = ring.threads().filter(|thread| {
            self.blocks.knows(thread.owner) || self.side_threads.contains(&thread.owner)
        });
        self.add_thread_names(known.collect())?;
        let unseen = self.blocks.unseen_losses(&loss_counts);
        let summary = self.summary().with(unseen).after(samples);
        self.add_end(owner, unseen, samples, &summary)?;
        self.flush()?;
        Ok(summary)
    }

    fn add_end(
        &mut self,
        owner: Owner,
        unseen: Losses,
        samples: SampleCounts,
        in_log: &Summary,
    ) -> io::Result<()> {
        let tick = self.blocks.latest_tick().max(self.calibration.tick);
        let mut tables = Tables::new(&mut self.batch, &self.calibration, owner, tick);
        samples.add_losses([in_log.samples, in_log.waits], &mut tables)?;
        self.phases.add_losses(in_log.phases, &mut tables)?;
        self.state_intervals.add_losses(&self.ring, &mut tables)?;
        self.blocks.add_event_cost(&mut tables)?;
        snapshot::close(
            tables,
            &self.ring,
            &Request::new("", self.resolver).of_live_process(),
            unseen,
        )
    }

    /// After a failed write, gives up the last blocks to make room for tables that count the losses.
    pub(super) fn close_early(&mut self) -> Summary {
        // Only the buffers themselves say how much is in those that are still owned.
        let loss_counts = self.take_rest(|drainer| {
            drainer.blocks.encode(&drainer.copy);
            Ok(())
        });
        self.phases.take_rest(&self.ring, false);
        let unseen = loss_counts.map(|loss_counts| self.blocks.unseen_losses(&loss_counts));
        let all = self.blocks.summary().with(unseen.unwrap_or_default());
        let length = self
            .file
            .metadata()
            .map_or(0, |found| found.len())
            .max(self.written);
        let mark = self
            .marks
            .iter()
            .rfind(|mark| mark.offset + CLOSING_BYTES <= length)
            .copied();
        let in_log = mark.map_or(Summary::default(), |mark| mark.summary);
        let unseen = Losses {
            overwritten: (all.events - in_log.events)
                .saturating_add(all.overwritten_events - in_log.overwritten_events),
            dropped: all.dropped_events - in_log.dropped_events,
        };
        let samples = SampleCounts::take(&self.ring);
        self.batch.clear();
        if let Some(Mark { offset, owner, .. }) = mark.filter(|_| self.is_own_file) {
            // If this fails too, readers see that the log was cut short.
            let _ = self
                .add_end(owner, unseen, samples, &in_log)
                .and_then(|()| self.file.write_all_at(&self.batch, offset))
                .and_then(|()| self.file.set_len(offset + self.batch.len() as u64));
        }
        in_log.with(unseen).after(samples)
    }
}
