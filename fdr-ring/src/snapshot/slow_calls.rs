//! The calls that a snapshot is taken for, with copies of their buffers.

use std::collections::{BTreeMap, HashMap};

use crate::ring::{BufferCopy, Ring, Trigger};

#[derive(Clone, Copy, Debug)]
pub struct SlowCall {
    pub trigger: Trigger,
    pub limit_ticks: u64,
    /// Its start, or a part of it, was overwritten before it could be copied.
    pub is_cut_short: bool,
}

impl SlowCall {
    pub fn ticks(&self) -> u64 {
        self.trigger.end.saturating_sub(self.trigger.start)
    }
}

#[derive(Debug, Default)]
pub struct SlowCalls {
    pub calls: Vec<SlowCall>,
    /// By generation.
    pub(super) copies: BTreeMap<u64, BufferCopy>,
    /// The round in which each was made.
    rounds: HashMap<u64, u64>,
    /// The ticks of the first and the last trigger.
    span: Option<(u64, u64)>,
}

impl SlowCalls {
    /// Copies the call's buffers, and keeps it unless even its end is gone. All triggers of one
    /// `round` must have been in the queue when it began: they share their copies.
    pub fn add(&mut self, ring: &Ring, trigger: Trigger, limit_ticks: u64, round: u64) -> bool {
        let (mut later_sequence, mut is_whole) = (None::<u64>, false);
        for buffer in ring.buffers_of(&trigger) {
            let Some(generation) = buffer.generation() else {
                break;
            };
            if self.rounds.get(&generation) != Some(&round) {
                let mut copy = BufferCopy::default();
                if !buffer.copy(generation, &mut copy) {
                    break;
                }
                self.copies.insert(generation, copy);
                self.rounds.insert(generation, round);
            }
            let Some((header, mut open_calls, _)) = self.copies[&generation].parts() else {
                break;
            };
            let fits = later_sequence.map_or(header.base_tick <= trigger.end, |later| {
                header.sequence.wrapping_add(1) == later
            });
            if header.owner != trigger.owner || !fits {
                break;
            }
            later_sequence = Some(header.sequence);
            // A span may be older than the first record of the thread that ends it.
            is_whole = (header.base_tick <= trigger.start || header.sequence == 0 && !header.gap)
                && !open_calls.any(|call| (call.id, call.start) == (trigger.id, trigger.start));
            if is_whole || header.gap {
                break;
            }
        }
        let call = later_sequence.map(|_| SlowCall {
            trigger,
            limit_ticks,
            is_cut_short: !is_whole,
        });
        if let Some(call) = call {
            self.calls.push(call);
            self.span = Some(self.widened(trigger.end));
        }
        call.is_some()
    }

    fn widened(&self, tick: u64) -> (u64, u64) {
        self.span.map_or((tick, tick), |(first, last)| {
            (first.min(tick), last.max(tick))
        })
    }

    /// The ticks from the first trigger to the last, if there were one at `tick` too.
    pub fn span_with(&self, tick: u64) -> u64 {
        let (first, last) = self.widened(tick);
        last - first
    }

    pub fn copied_buffers(&self) -> usize {
        self.copies.len()
    }
}
