//! Counts each function's events in copies of buffers, and times its calls. Times are in ticks.

use std::ops::Range;

use fdr_ring::flags::table_index;
use fdr_ring::{BufferCopy, Record};

/// So much of a step is the program's own, even if an event is thought to cost all of it.
const MIN_OWN_SHARE: f32 = 0.25;

#[derive(Clone, Copy, Default)]
pub struct Count {
    /// 0 stands for all functions that cannot be switched.
    pub id: u32,
    pub events: f64,
    calls: u64,
    /// The bits of a float are nearly its logarithm. Their mean is not swayed by a call that was preempted.
    duration_bits: u64,
}

impl Count {
    /// The own time of a typical call.
    pub fn duration(&self) -> Option<f64> {
        let mean = self.duration_bits.checked_div(self.calls)?;
        Some(f32::from_bits(mean as u32).into())
    }
}

pub struct Tally {
    /// For each function, its place among the counts plus 1, or 0.
    places: Vec<u32>,
    pub counts: Vec<Count>,
    /// The open calls of the buffer that is being read, each with the own time at its start.
    stack: Vec<(u32, f64)>,
    pub events: f64,
    /// The own time between events that followed each other too closely for the thread to have slept.
    pub running_time: f64,
}

/// How to read a buffer.
pub struct Reading {
    /// Other records are passed over.
    pub ticks: Range<u64>,
    /// How many buffers this one stands for.
    pub weight: f64,
    pub event_cost: f32,
    /// Of a longer step, only so much is sure to have been spent running.
    pub max_run: f32,
}

impl Tally {
    /// `entries` is the length of the table of flags. Functions beyond it count as one, with the id 0.
    pub fn new(entries: usize) -> Self {
        Self {
            places: vec![0; entries.max(1)],
            counts: Vec::new(),
            stack: Vec::new(),
            events: 0.0,
            running_time: 0.0,
        }
    }

    pub fn clear(&mut self) {
        for count in self.counts.drain(..) {
            self.places[table_index(count.id)] = 0;
        }
        (self.events, self.running_time) = (0.0, 0.0);
    }

    fn count(&mut self, id: u32) -> &mut Count {
        let id = if table_index(id) < self.places.len() {
            id
        } else {
            0
        };
        let index = table_index(id);
        if self.places[index] == 0 {
            self.counts.push(Count {
                id,
                ..Count::default()
            });
            self.places[index] = self.counts.len() as u32;
        }
        &mut self.counts[self.places[index] as usize - 1]
    }

    pub fn add(&mut self, copy: &BufferCopy, reading: &Reading) {
        let Some((header, open_calls, records)) = copy.parts() else {
            return;
        };
        let age = |start: u64| header.base_tick.saturating_sub(start) as f64;
        self.stack.clear();
        (self.stack).extend(open_calls.map(|call| (call.id, -age(call.start))));
        let (mut last, mut own_time, mut running_time, mut events) =
            (header.base_tick, 0.0, 0.0, 0);
        for (tick, record) in records {
            let step = tick.saturating_sub(std::mem::replace(&mut last, tick)) as i64 as f32;
            let own = (step - reading.event_cost).max(step * MIN_OWN_SHARE);
            own_time += f64::from(own);
            let (id, duration) = match record {
                Record::Entry { id, .. } => {
                    self.stack.push((id, own_time));
                    (id, None)
                }
                Record::Exit { id } | Record::TailExit { id } => {
                    let call = self.stack.pop_if(|call| call.0 == id);
                    (id, call.map(|(_, start)| own_time - start))
                }
                Record::Unwound { frames } => {
                    (self.stack).truncate(self.stack.len().saturating_sub(frames as usize));
                    continue;
                }
                _ => continue,
            };
            if !reading.ticks.contains(&tick) {
                continue;
            }
            let count = self.count(id);
            count.events += reading.weight;
            if let Some(duration) = duration {
                count.calls += 1;
                count.duration_bits += u64::from((duration as f32).max(1.0).to_bits());
            }
            running_time += f64::from(own.min(reading.max_run));
            events += 1;
        }
        self.events += f64::from(events) * reading.weight;
        self.running_time += running_time * reading.weight;
    }
}
