//! Puts samples into the ring, as a program's own sampler would.

use fdr_format::extension::{Frame, SampleKind};
use fdr_ring::clock::{self, Clock};
use fdr_ring::{Placeholder, Ring, SampleHeader, SampleRing};

use super::Plan;
use super::owners::{Identity, Owners};
use super::records::Sample;
use super::threads::Thread;

/// A sample's kind, weight and value.
pub type Amount = (SampleKind, u64, u64);

/// Times are nanoseconds of `CLOCK_MONOTONIC`.
pub struct Writer {
    ring: Ring<'static>,
    clock: Clock,
    samples: SampleRing<'static>,
    owners: Owners,
    period: u64,
    depth: usize,
    is_for_rule: bool,
    /// The moments of the round before last, of the last one and of this one, as ticks and times.
    rounds: [(u64, u64); 3],
    frames: Vec<Frame>,
}

/// However the writing ends, no snapshot may wait for it.
impl Drop for Writer {
    fn drop(&mut self) {
        self.samples.set_watermark(None);
    }
}

impl Writer {
    /// Call it before the first record. `None` if the ring has no room for samples.
    pub fn new(ring: Ring<'static>, clock: Clock, period: u64, plan: Plan) -> Option<Self> {
        let samples = ring.samples()?;
        let writer = Self {
            ring,
            clock,
            samples,
            owners: Owners::new(ring),
            period,
            is_for_rule: plan.is_for_rule,
            depth: plan
                .depth
                .min(samples.max_frames().checked_sub(SampleHeader::NAME_WORDS)?),
            rounds: [clock.with_monotonic(); _],
            frames: Vec::new(),
        };
        writer.end_round();
        Some(writer)
    }

    /// Returns the present time.
    pub fn begin_round(&mut self) -> u64 {
        self.owners.begin_round();
        let [_, before, last] = self.rounds;
        self.rounds = [before, last, self.clock.with_monotonic()];
        self.rounds[2].1
    }

    /// Tells snapshots that the ring has the samples up to the round's moment.
    pub fn end_round(&self) {
        self.samples.set_watermark(Some(self.rounds[2].0));
    }

    /// For a thread or a program that has begun since the last round.
    pub fn new_identity(&self) -> Identity {
        self.owners.new_identity()
    }

    /// See [`SampleRing::has_own_sampler`].
    pub fn has_own_sampler(&self) -> bool {
        self.samples.has_own_sampler()
    }

    pub fn count_dropped(&self, samples: u64) {
        match self.is_for_rule {
            true => self.samples.count_dropped_for_rule(samples),
            false => self.samples.count_dropped(samples),
        }
    }

    pub fn write_stack(
        &mut self,
        thread: &mut Thread,
        mut sample: Sample,
        amount: Amount,
        time: u64,
    ) {
        let space = thread.space.borrow();
        // In the midst of an `exec`, the registers are still those of the program before.
        let registers =
            (sample.registers).filter(|it| !sample.is_in_kernel || space.is_known(it.pc()));
        let mut is_whole = false;
        self.frames.clear();
        let mut add = |id, address| self.frames.push(Frame::new(id, address as u64));
        match registers {
            Some(registers) if sample.is_native => {
                let (stack, modules) = (
                    &mut sample.stack,
                    &mut space.modules(&self.ring, thread.ids.0),
                );
                is_whole = fdr_unwind::walk(registers, stack, modules, (0, self.depth), add);
            }
            Some(registers) => add(0, registers.pc()),
            None if sample.is_in_kernel => {
                self.frames.push(Placeholder::Kernel.frame(&self.ring));
                is_whole = true;
            }
            None => {}
        }
        drop(space);
        self.write(thread, amount, !is_whole, time);
    }

    pub fn write_placeholder(&mut self, thread: &mut Thread, owed: (Placeholder, u64), time: u64) {
        if let (placeholder, periods @ 1..) = owed {
            self.frames.clear();
            self.frames.push(placeholder.frame(&self.ring));
            self.write(thread, (SampleKind::Cpu, periods, self.period), false, time);
        }
    }

    fn write(&mut self, thread: &mut Thread, (kind, weight, value): Amount, cut: bool, time: u64) {
        let (owner, has_slot) = self.owners.find(thread.ids, &mut thread.identity);
        let header = SampleHeader {
            owner,
            tick: clock::tick_between(self.rounds[0], self.rounds[2], time),
            weight,
            value,
            kind: kind as u16,
            cut,
            class: 0,
            thread_name: (!has_slot).then_some(thread.name),
        };
        self.ring.wait_for_sample_room(&self.samples);
        let words = self
            .frames
            .iter()
            .map(|it| u64::from_le_bytes(it.to_bytes()));
        self.samples.add(&header, words);
    }
}
