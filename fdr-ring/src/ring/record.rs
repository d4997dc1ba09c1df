//! The records in a buffer: whole words, so that each can be copied atomically.
//!
//! A function record is the same word as in a log. Any other starts with a word that has bit 0 set
//! and holds its kind, the length of its payload and a tick delta.

use fdr_format::extension::SpanEnd;

use super::{join, pack, split};

const ENTRY: u32 = 0;
const EXIT: u32 = 1;
const TAIL_EXIT: u32 = 2;
const ENTRY_WITH_ARGUMENT: u32 = 3;

const TICK: u32 = 0;
const EVENT: u32 = 1;
const UNWOUND: u32 = 2;
const DROPPED: u32 = 3;
const TYPED_EVENT: u32 = 4;
const SPAN_END: u32 = 5;
const SPAN_WORDS: usize = 6;

/// A record in a buffer, without its tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// A call begins.
    Entry {
        /// The function.
        id: u32,
        /// Its first argument, if that is logged.
        argument: Option<u64>,
    },
    /// A call returns.
    Exit {
        /// The function.
        id: u32,
    },
    /// A call ends by jumping to another function.
    TailExit {
        /// The function.
        id: u32,
    },
    /// Sets the time base.
    Tick(u64),
    /// A custom event, with its payload.
    Event(&'a [u8]),
    /// A typed event, with its type and its payload.
    TypedEvent(u16, &'a [u8]),
    /// The innermost calls have ended without exits, as by an exception or `longjmp`.
    Unwound {
        /// How many.
        frames: u32,
    },
    /// Events could not be recorded here.
    Dropped {
        /// How many.
        events: u64,
        /// Whether entries or exits were among them.
        gap: bool,
    },
    /// A span's lifetime is over.
    SpanEnd(SpanEnd),
}

/// The low half of an entry's record.
#[inline(always)]
pub const fn entry_word(id: u32, has_argument: bool) -> u32 {
    id << 4
        | if has_argument {
            ENTRY_WITH_ARGUMENT
        } else {
            ENTRY
        } << 1
}

/// The low half of an exit's record.
#[inline(always)]
pub const fn exit_word(id: u32) -> u32 {
    id << 4 | EXIT << 1
}

/// The low half of a tail exit's record.
#[inline(always)]
pub const fn tail_exit_word(id: u32) -> u32 {
    id << 4 | TAIL_EXIT << 1
}

impl Record<'_> {
    /// The function that it is about, if any.
    pub fn function(&self) -> Option<u32> {
        match *self {
            Self::Entry { id, .. } | Self::Exit { id } | Self::TailExit { id } => Some(id),
            Self::SpanEnd(span) => Some(span.function),
            _ => None,
        }
    }

    /// Whether the program caused it. Losses are counted in these.
    #[inline(always)]
    pub fn is_event(&self) -> bool {
        matches!(
            self,
            Self::Entry { .. }
                | Self::Exit { .. }
                | Self::TailExit { .. }
                | Self::Event(_)
                | Self::TypedEvent(..)
                | Self::SpanEnd(_)
        )
    }

    #[inline(always)]
    pub(super) fn words(&self) -> usize {
        1 + match self {
            Self::Entry { argument, .. } => usize::from(argument.is_some()),
            Self::Exit { .. } | Self::TailExit { .. } => 0,
            Self::Tick(_) | Self::Unwound { .. } => 1,
            Self::Dropped { .. } => 2,
            Self::SpanEnd(_) => SPAN_WORDS,
            Self::Event(payload) => payload.len().div_ceil(8),
            Self::TypedEvent(_, payload) => 1 + payload.len().div_ceil(8),
        }
    }

    /// Hands `put` exactly [`Self::words`] words.
    #[inline(always)]
    pub(super) fn encode(&self, delta: u32, mut put: impl FnMut(u64)) {
        let other = |kind: u32, bytes: usize| (bytes as u32) << 8 | kind << 1 | 1;
        let mut emit = |first: u32, rest: &[u64]| {
            put(join(first, delta));
            rest.iter().for_each(|&word| put(word));
        };
        match *self {
            Self::Entry { id, argument } => {
                emit(entry_word(id, argument.is_some()), argument.as_slice())
            }
            Self::Exit { id } => emit(exit_word(id), &[]),
            Self::TailExit { id } => emit(tail_exit_word(id), &[]),
            Self::Tick(tick) => emit(other(TICK, 8), &[tick]),
            Self::Unwound { frames } => emit(other(UNWOUND, 8), &[frames.into()]),
            Self::Dropped { events, gap } => emit(other(DROPPED, 16), &[events, gap.into()]),
            Self::SpanEnd(span) => emit(
                other(SPAN_END, 8 * SPAN_WORDS),
                &[
                    join(span.function, span.argument.is_some().into()),
                    span.number,
                    span.start_tick,
                    span.polls,
                    span.running_ticks,
                    span.argument.unwrap_or(0),
                ],
            ),
            Self::Event(payload) => {
                emit(other(EVENT, payload.len()), &[]);
                pack(payload).for_each(put);
            }
            Self::TypedEvent(event_type, payload) => {
                emit(other(TYPED_EVENT, 8 + payload.len()), &[event_type.into()]);
                pack(payload).for_each(put);
            }
        }
    }
}

/// The words in the record that starts with `first`, and whether it is an event.
pub(super) fn measure(first: u64) -> (usize, bool) {
    let first = first as u32;
    if first & 1 == 0 {
        (1 + usize::from(first >> 1 & 7 == ENTRY_WITH_ARGUMENT), true)
    } else {
        (
            1 + (first >> 8).div_ceil(8) as usize,
            matches!(first >> 1 & 0x7f, EVENT | TYPED_EVENT | SPAN_END),
        )
    }
}

/// The tick and the depth of calls after the record that starts with these two words.
pub(super) fn follow((tick, depth): (u64, usize), first: u64, second: u64) -> (u64, usize) {
    let (first, delta) = split(first);
    let tick = tick.wrapping_add(delta.into());
    match (first & 1 == 0, first >> 1 & 7) {
        (true, ENTRY | ENTRY_WITH_ARGUMENT) => (tick, depth + 1),
        (true, _) => (tick, depth.saturating_sub(1)),
        (false, TICK) => (second, depth),
        (false, UNWOUND) => (tick, depth.saturating_sub(second as usize)),
        (false, _) => (tick, depth),
    }
}

/// Decodes copied words into ticks and records. It stops at the first that makes no sense.
#[derive(Clone)]
pub struct Records<'a> {
    rest: &'a [[u8; 8]],
    tick: u64,
}

impl<'a> Records<'a> {
    pub(super) fn new(words: &'a [[u8; 8]], tick: u64) -> Self {
        Self { rest: words, tick }
    }

    /// Takes the function records that come next and have the same encoding in a log as here.
    #[inline]
    pub(crate) fn plain_run(&mut self) -> &'a [[u8; 8]] {
        // No other record, no argument, an id, and a delta below 2^31.
        let is_plain = |word: u64| {
            word & (1 << 63 | 0b1001) == 0 && word & 0b110 != 0b110 && word as u32 >= 1 << 4
        };
        let (mut length, mut ticks) = (0, 0);
        for word in self
            .rest
            .iter()
            .map(|&bytes| u64::from_le_bytes(bytes))
            .take_while(|&word| is_plain(word))
        {
            (length, ticks) = (length + 1, ticks + (word >> 32));
        }
        let Some(tick) = self.tick.checked_add(ticks) else {
            return &[];
        };
        let run;
        ((run, self.rest), self.tick) = (self.rest.split_at(length), tick);
        run
    }

    /// Whether every word was decoded.
    pub fn is_finished(&self) -> bool {
        self.rest.is_empty()
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = (u64, Record<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let word = u64::from_le_bytes(*self.rest.first()?);
        let (whole, rest) = self.rest.split_at_checked(measure(word).0)?;
        let field = |index: usize| whole.get(index).copied().map(u64::from_le_bytes);
        let (first, delta) = split(word);
        let record = if first & 1 == 0 {
            let id = Some(first >> 4).filter(|&id| id != 0)?;
            match first >> 1 & 7 {
                ENTRY | ENTRY_WITH_ARGUMENT => Record::Entry {
                    id,
                    argument: field(1),
                },
                EXIT => Record::Exit { id },
                TAIL_EXIT => Record::TailExit { id },
                _ => return None,
            }
        } else {
            match first >> 1 & 0x7f {
                TICK => Record::Tick(field(1)?),
                EVENT => Record::Event(&whole[1..].as_flattened()[..first as usize >> 8]),
                TYPED_EVENT => Record::TypedEvent(
                    field(1)?.try_into().ok()?,
                    whole[1..].as_flattened().get(8..first as usize >> 8)?,
                ),
                SPAN_END => {
                    let (mut span, (id, flags)) = (SpanEnd::default(), split(field(1)?));
                    (span.function, span.number, span.start_tick) = (id, field(2)?, field(3)?);
                    (span.polls, span.running_ticks) = (field(4)?, field(5)?);
                    span.argument = (flags & 1 != 0).then_some(field(6)?);
                    Record::SpanEnd(span)
                }
                UNWOUND => Record::Unwound {
                    frames: field(1)?.try_into().ok()?,
                },
                DROPPED => Record::Dropped {
                    events: field(1)?,
                    gap: field(2)? & 1 != 0,
                },
                _ => return None,
            }
        };
        self.tick = match record {
            Record::Tick(tick) => tick,
            _ => self.tick.checked_add(i32::try_from(delta).ok()? as u64)?,
        };
        self.rest = rest;
        Some((self.tick, record))
    }
}
