//! The calls that a snapshot is taken for, with copies of their buffers.

use std::collections::{BTreeMap, HashMap};

use crate::ring::{BufferCopy, Owner, Ring, Trigger};

/// A call that broke a rule.
#[derive(Clone, Copy, Debug)]
pub struct SlowCall {
    /// What its thread reported.
    pub trigger: Trigger,
    /// The rule's limit.
    pub limit_ticks: u64,
    /// Its start, or a part of it, was overwritten before it could be copied.
    pub is_cut_short: bool,
    /// The sequence numbers of the first and the last of its buffers that were copied.
    sequences: (u64, u64),
}

impl SlowCall {
    /// Its duration.
    pub fn ticks(&self) -> u64 {
        self.trigger.end.saturating_sub(self.trigger.start)
    }
}

/// The slow calls that share a snapshot.
#[derive(Debug, Default)]
pub struct SlowCalls {
    /// In the order in which they were added.
    pub calls: Vec<SlowCall>,
    /// They were still open at their triggers' ends.
    pub are_unfinished: bool,
    /// By generation.
    pub(super) copies: BTreeMap<u64, BufferCopy>,
    /// The round in which each was made.
    rounds: HashMap<u64, u64>,
    /// The ticks of the first and the last trigger.
    span: Option<(u64, u64)>,
    /// A thread, and the sequence number before which its buffers are left out.
    cut: Option<(Owner, u64)>,
}

impl SlowCalls {
    /// Copies the call's buffers, and keeps it unless even its end is gone. All triggers of one
    /// `round` must have been in the queue when it began: they share their copies.
    pub fn add(&mut self, ring: &Ring, trigger: Trigger, limit_ticks: u64, round: u64) -> bool {
        let (mut later_sequence, mut is_whole) = (None::<u64>, false);
        let mut last_sequence = None;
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
            last_sequence = last_sequence.or(later_sequence);
            // A span may be older than the first record of the thread that ends it.
            is_whole = (header.base_tick <= trigger.start || header.sequence == 0 && !header.gap)
                && !open_calls.any(|call| (call.id, call.start) == (trigger.id, trigger.start));
            if is_whole || header.gap {
                break;
            }
        }
        let call = later_sequence.zip(last_sequence).map(|sequences| SlowCall {
            sequences,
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

    /// If the slowest call is cut short, leaves out its thread's buffers from before the gap, and returns the calls in
    /// those for a snapshot of their own.
    ///
    /// A pin can keep the buffer with a call's entry while later ones are overwritten. A reader trusts no call that
    /// spans a gap, but does take one whose start a later buffer lists.
    pub fn split_at_gap(&mut self) -> Option<Self> {
        let slowest = self.calls.iter().max_by_key(|call| call.ticks());
        let slowest = slowest.filter(|call| call.is_cut_short)?;
        let (owner, first) = (slowest.trigger.owner, slowest.sequences.0);
        self.cut = Some((owner, first));
        let is_before =
            |call: &mut SlowCall| call.trigger.owner == owner && call.sequences.1 < first;
        let calls: Vec<_> = self.calls.extract_if(.., is_before).collect();
        let (retained, copies) =
            (std::mem::take(&mut self.copies).into_iter()).partition(|(_, copy)| self.admits(copy));
        self.copies = retained;
        (!calls.is_empty()).then(|| Self {
            calls,
            copies,
            are_unfinished: self.are_unfinished,
            ..Self::default()
        })
    }

    /// Whether a buffer belongs in their snapshot.
    pub(super) fn admits(&self, copy: &BufferCopy) -> bool {
        self.cut.is_none_or(|(owner, first)| {
            (copy.parts()).is_none_or(|(it, ..)| it.owner != owner || it.sequence >= first)
        })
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

    /// How many copies of buffers it holds.
    pub fn copied_buffers(&self) -> usize {
        self.copies.len()
    }
}
