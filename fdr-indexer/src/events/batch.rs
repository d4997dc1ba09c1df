//! Decodes a batch's events and merges its threads.

use fdr_format::{Arguments, FunctionWord};

use super::event::{Event, EventKind};
use crate::steps::{Action, Step};
use crate::threads::Thread;

/// A step that holds events, with the state of its thread just before it.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub thread: &'a Thread,
    pub step: Step<'a>,
    /// The thread's largest tick before this piece.
    pub min_key: u64,
    pub last_function: u32,
}

impl<'a> Piece<'a> {
    /// The number of events, where a large event counts as many.
    pub(super) fn weight(&self) -> usize {
        match self.step.action {
            Action::Run { run, .. } => run.len(),
            Action::UserEvent { payload, .. } => 1 + payload.len() / 64,
            _ => 1,
        }
    }

    #[inline(always)]
    fn run_event(&self, word: FunctionWord, tick: u64) -> Event<'a> {
        let kind = EventKind::Function {
            kind: word.kind(),
            arguments: Arguments::default(),
        };
        Event {
            tick,
            ..Event::new(self.thread, &self.step, word.id(), kind)
        }
    }

    fn single_event(&self) -> Option<Event<'a>> {
        let (function, kind) = match self.step.action {
            Action::Function {
                kind,
                id,
                arguments,
            } => (id, EventKind::Function { kind, arguments }),
            Action::UserEvent {
                event_type,
                payload,
            } => (
                self.last_function,
                EventKind::User {
                    event_type,
                    payload,
                },
            ),
            _ => return None,
        };
        Some(Event::new(self.thread, &self.step, function, kind))
    }

    /// Each event's tick and, in a run, its record.
    #[inline(always)]
    fn for_each(&self, mut consume: impl FnMut(u64, Option<FunctionWord>)) {
        let Action::Run { run, .. } = self.step.action else {
            return consume(self.step.tick, None);
        };
        let mut tick = self.step.tick;
        for word in run.iter() {
            tick = tick.saturating_add(word.delta().into());
            consume(tick, Some(word));
        }
    }
}

/// Consecutive events of a log, from [`Log::event_batches`](crate::Log::event_batches).
pub struct EventBatch<'a> {
    pieces: Vec<Piece<'a>>,
    needs_merge: bool,
    omissions: u64,
}

/// An event while it is merged.
#[derive(Clone, Copy)]
struct Slot {
    tick: u64,
    word: Option<FunctionWord>,
    piece: u32,
}

impl<'a> EventBatch<'a> {
    pub(super) fn in_order(pieces: Vec<Piece<'a>>, omissions: u64) -> Self {
        Self {
            pieces,
            needs_merge: false,
            omissions,
        }
    }

    /// `pieces` holds one thread's after another's.
    pub(super) fn to_merge(pieces: Vec<Piece<'a>>, omissions: u64) -> Self {
        let needs_merge = pieces
            .windows(2)
            .any(|pair| !std::ptr::eq(pair[0].thread, pair[1].thread));
        Self {
            pieces,
            needs_merge,
            omissions,
        }
    }

    /// How many gaps, unwindings and lists of open calls were passed to make this batch. No event
    /// stands for them, so pairing the events alone would give other calls.
    pub fn omissions(&self) -> u64 {
        self.omissions
    }

    /// Hands over each event in turn.
    #[inline(always)]
    pub fn for_each(&self, mut consume: impl FnMut(&Event<'a>)) {
        let mut emit = |piece: &Piece<'a>, tick, word| match word {
            Some(word) => consume(&piece.run_event(word, tick)),
            None => piece.single_event().iter().for_each(&mut consume),
        };
        if self.needs_merge {
            let (slots, order) = self.merge();
            for (_, index) in order {
                let Slot { tick, word, piece } = slots[index as usize];
                emit(&self.pieces[piece as usize], tick, word);
            }
        } else {
            for piece in &self.pieces {
                piece.for_each(|tick, word| emit(piece, tick, word));
            }
        }
    }

    fn merge(&self) -> (Vec<Slot>, Vec<(u64, u32)>) {
        let count = self.pieces.iter().map(Piece::weight).sum();
        let (mut slots, mut order) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (index, piece) in self.pieces.iter().enumerate() {
            piece.for_each(|tick, word| {
                order.push((tick.max(piece.min_key), slots.len() as u32));
                slots.push(Slot {
                    tick,
                    word,
                    piece: index as u32,
                });
            });
        }
        order.sort_by_key(|&(key, _)| key);
        (slots, order)
    }

    pub(crate) fn into_vec(self) -> Vec<Event<'a>> {
        let mut events = Vec::new();
        self.for_each(|event| events.push(*event));
        events
    }
}
