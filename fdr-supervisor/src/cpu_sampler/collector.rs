//! Takes the records of all CPUs in order of time, and has the samples written.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fdr_format::extension::SampleKind;
use fdr_ring::Placeholder;
use fdr_ring::clock::Clock;

use super::accounting::Accounting;
use super::address_space::AddressSpace;
use super::code_file::CodeFiles;
use super::events::{Counter, Events, FAULT_PERIODS};
use super::records::{self, Event, Ids, MAX_OTHER_BYTES, Sample};
use super::threads::Threads;
use super::writer::Writer;
use crate::load::Load;
use crate::perf_queue::Records;

const HUGE_PAGE_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
struct Cpu {
    /// The thread that it runs, and up to when that has been accounted for.
    running: Option<(Ids, u64)>,
    /// The thread that has just left it, and the id of the event that it held.
    left: Option<(Ids, u64)>,
    /// Its queue's head in the last round. What lies before is due, whatever time it has.
    head: u64,
    last_record_at: u64,
    /// When the kernel last dropped or throttled its samples.
    disturbed_at: u64,
    /// How many records the kernel has said it dropped.
    lost: u64,
}

/// Times are nanoseconds of `CLOCK_MONOTONIC`.
pub struct Collector {
    events: Rc<Events>,
    writer: Writer,
    cpus: Vec<Cpu>,
    threads: Threads,
    files: CodeFiles,
    accounting: Accounting,
    /// In this time any record may be missing, so that samples could get another program's frames.
    gap: Range<u64>,
    load: &'static Load,
    /// Whether the clock's samples may be left out, because only a rule wants them.
    is_clock_optional: bool,
    has_clock: bool,
    /// The index of the period in use.
    fault_rate: usize,
}

// SAFETY: no clone of its `Rc`s lives outside it, so their counts are never touched by two threads. Its raw pointers
// point into mappings that it owns.
unsafe impl Send for Collector {}

impl Collector {
    pub fn new(
        events: Events,
        writer: Writer,
        files: CodeFiles,
        load: &'static Load,
        plan: super::Plan,
    ) -> Self {
        let is_clock_optional = plan.is_for_rule && events.tracker != Counter::Clock;
        if let Some(hz) = plan.hz.filter(|_| is_clock_optional) {
            load.clock.connect();
            load.hz.store(hz, Relaxed);
        }
        if events.tracker != Counter::Clock {
            load.faults.connect();
        }
        Self {
            load,
            is_clock_optional,
            has_clock: true,
            fault_rate: 0,
            writer,
            cpus: vec![Cpu::default(); events.cpus.len()],
            threads: Threads::default(),
            files,
            accounting: Accounting::new(events.options.period, events.options.has_kernel),
            gap: 0..0,
            events: Rc::new(events),
        }
    }

    pub fn events(&self) -> &Events {
        &self.events
    }

    /// See [`Events::remap`].
    pub fn remap(&mut self) -> io::Result<()> {
        Rc::get_mut(&mut self.events).map_or(Err(io::ErrorKind::ResourceBusy.into()), Events::remap)
    }

    /// Writes the samples up to the present moment, and returns that.
    pub fn round(&mut self) -> u64 {
        let now = self.writer.begin_round();
        let events = Rc::clone(&self.events);
        let mut queues: Vec<_> = events.cpus.iter().map(|it| it.queue.unread()).collect();
        let full = queues.iter().filter(|queue| queue.room() < MAX_OTHER_BYTES);
        if let Some(last) = full
            .filter_map(|it| it.clone().last().map(records::time))
            .min()
        {
            self.mark_gap(last + 1..u64::MAX);
        }
        self.take_in_order(&mut queues, now);
        let mut has_gap = false;
        for (cpu, queue) in self.cpus.iter_mut().zip(queues) {
            cpu.head = queue.head;
            let room = queue.release();
            has_gap |= room < MAX_OTHER_BYTES;
            if room < u64::from(self.events.options.stack_bytes) + MAX_OTHER_BYTES {
                cpu.disturbed_at = now;
            }
        }
        (0..self.cpus.len()).for_each(|cpu| self.account(cpu, now));
        if has_gap {
            self.mark_gap(now..Clock::Monotonic.now());
            self.cpus.iter_mut().for_each(|cpu| cpu.running = None);
            self.threads.invalidate(now);
        }
        self.threads.forget_ended(now);
        self.writer.end_round();
        self.adjust_rates();
        now
    }

    fn adjust_rates(&mut self) {
        let is_unwanted = self.load.clock.is_down() || self.writer.has_own_sampler();
        let has_clock = !(self.is_clock_optional && is_unwanted);
        if std::mem::replace(&mut self.has_clock, has_clock) != has_clock {
            self.events.switch(Counter::Clock, has_clock);
            self.cpus.iter_mut().for_each(|cpu| cpu.running = None);
        }
        let rate = usize::from(self.load.faults.is_down());
        if rate != self.fault_rate {
            self.events
                .switch(Counter::MinorFaults(self.fault_rate), false);
            self.events.switch(Counter::MinorFaults(rate), true);
            self.fault_rate = rate;
        }
    }

    /// Only then can a thread's samples be made to add up to its time.
    fn has_switches(&self) -> bool {
        self.events.options.has_switches && self.has_clock
    }

    pub fn finish(mut self) {
        let now = self.round();
        // A queue tells of a loss only when its next record comes.
        for (cpu, lost) in Rc::clone(&self.events).lost().enumerate() {
            self.count_lost(cpu, lost.saturating_sub(self.cpus[cpu].lost), now);
        }
        for ids in self.threads.all_ids() {
            self.close(ids, now);
        }
    }

    fn mark_gap(&mut self, time: Range<u64>) {
        let is_joined = self.gap.end >= time.start;
        self.gap = if is_joined {
            self.gap.start.min(time.start)
        } else {
            time.start
        }..time.end;
    }

    /// A record is written before any that depends on it happens, so up to `now` none is out of order.
    fn take_in_order(&mut self, queues: &mut [Records], now: u64) {
        let next = |this: &Self, cpu: usize, queue: &Records| {
            let time = records::time(queue.clone().next()?);
            (time <= now || queue.position < this.cpus[cpu].head).then_some(Reverse((time, cpu)))
        };
        let firsts = queues.iter().enumerate();
        let mut order: BinaryHeap<_> = firsts.filter_map(|(cpu, it)| next(self, cpu, it)).collect();
        while let Some(Reverse((time, cpu))) = order.pop() {
            if let Some(event) = queues[cpu].next().and_then(records::decode) {
                self.take(event, cpu, time);
            }
            self.cpus[cpu].last_record_at = time;
            order.extend(next(self, cpu, &queues[cpu]));
        }
    }

    fn take(&mut self, event: Event, cpu: usize, time: u64) {
        match event {
            Event::Sample(..) if self.gap.contains(&time) => self.writer.count_dropped(1),
            Event::Sample(ids, sample) => {
                self.switch(cpu, Some(ids), time);
                self.take_sample(ids, sample, cpu, time);
            }
            Event::SwitchIn(ids, stream) => {
                // The kernel saves work by having two related threads swap all their events.
                if let Some((other, _)) = self.cpus[cpu].left.take().filter(|it| it.1 == stream) {
                    self.threads.swap_balances(ids, other);
                }
                self.cpus[cpu].running = self.has_switches().then_some((ids, time));
            }
            Event::SwitchOut(ids, stream) => {
                self.switch(cpu, None, time);
                self.cpus[cpu].left = Some((ids, stream));
            }
            Event::Map(ids, map) => {
                let age = Duration::from_nanos(Clock::Monotonic.now().saturating_sub(time));
                let file = self.files.find(ids.0, &map, age);
                self.threads.get(ids).space.borrow_mut().map(&map, file);
            }
            Event::Rename(ids, name) => self.threads.get(ids).name = name,
            Event::Exec(ids, name) => {
                self.switch(cpu, Some(ids), time);
                self.threads.exec(ids, name, self.writer.new_identity());
            }
            Event::Fork(ids, parent) => self.threads.fork(ids, parent, self.writer.new_identity()),
            Event::Exit(ids) => {
                self.switch(cpu, None, time);
                self.close(ids, time);
                self.threads.exit(ids, time);
            }
            Event::Lost(records) => self.count_lost(cpu, records, time),
            Event::Throttle => self.cpus[cpu].disturbed_at = time,
        }
    }

    fn switch(&mut self, cpu: usize, next: Option<Ids>, time: u64) {
        self.account(cpu, time);
        self.cpus[cpu].running = next.filter(|_| self.has_switches()).map(|ids| (ids, time));
    }

    /// Accounts for the time of the thread on `cpu` up to `time`.
    fn account(&mut self, cpu: usize, time: u64) {
        let place = (cpu, self.cpus[cpu].disturbed_at);
        let Some((ids, since)) = &mut self.cpus[cpu].running else {
            return;
        };
        let start = std::mem::replace(since, time.max(*since));
        let end = if self.gap.end > start {
            time.min(self.gap.start)
        } else {
            time
        };
        if let Some(thread) = self.threads.known(*ids) {
            for (cause, time) in self
                .accounting
                .count_run(&mut thread.balance, place, start..end)
            {
                if matches!(cause, Placeholder::Kernel) {
                    (thread.faults).count_cpu_sample(true, self.events.options.period, time);
                }
                self.writer.write_placeholder(thread, (cause, 1), time);
            }
        }
    }

    fn take_sample(&mut self, ids: Ids, sample: Sample, cpu: usize, time: u64) {
        let (has_switches, options) = (self.has_switches(), &self.events.options);
        let thread = self.threads.get(ids);
        if thread.space.borrow().is_stale {
            (thread.space).replace(AddressSpace::read(ids, &mut self.files));
        }
        let amount = match self.events.counters.get(&sample.event) {
            Some(Counter::Clock) => {
                if has_switches {
                    self.accounting.count_sample(&mut thread.balance, cpu);
                }
                (thread.faults).count_cpu_sample(sample.is_in_kernel, options.period, time);
                (SampleKind::Cpu, 1, options.period)
            }
            Some(&Counter::MinorFaults(rate)) => {
                let is_huge = options.has_page_size && sample.page_bytes >= HUGE_PAGE_BYTES;
                let faults = FAULT_PERIODS[rate];
                self.load.faults.add(faults);
                (
                    SampleKind::MinorFault,
                    faults,
                    thread.faults.estimate(faults, is_huge, time),
                )
            }
            Some(Counter::MajorFaults) => (SampleKind::MajorFault, 1, 0),
            None => return,
        };
        self.writer.write_stack(thread, sample, amount, time);
    }

    /// Not all of the `records` need be samples, but no more of those fit into the time.
    fn count_lost(&mut self, cpu: usize, records: u64, time: u64) {
        let cpu = &mut self.cpus[cpu];
        let periods = time.saturating_sub(cpu.last_record_at) / self.events.options.period;
        self.writer.count_dropped(records.min(periods + 1));
        (cpu.lost, cpu.disturbed_at) = (cpu.lost + records, time);
    }

    fn close(&mut self, ids: Ids, time: u64) {
        if let Some(thread) = self.threads.known(ids) {
            let periods = self.accounting.close(std::mem::take(&mut thread.balance));
            (self.writer).write_placeholder(thread, (Placeholder::AfterLastSample, periods), time);
        }
    }
}
