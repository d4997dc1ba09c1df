//! The BlockStart extension, with which a block can be read without those before it.

use byteorder::{ByteOrder, LE};
use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::cond;
use nom::number::complete::{le_u32, le_u64};

use crate::arguments::Arguments;
use crate::error::Fields;

const TABLES: u32 = 1;
const GAP_BEFORE: u32 = 2;
const OPEN_CALLS_KNOWN: u32 = 4;
const STEPS_BACK: u32 = 8;
const SIDE: u32 = 16;

const HAS_ARGUMENT: u32 = 1;
const UNTRUSTED: u32 = 2;

/// The first record of each of our blocks. Start from `BlockStart::default()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockStart<'a> {
    /// Tells apart threads that had the same pid and tid; later ones have larger numbers.
    pub incarnation: u64,
    /// Counts the thread's blocks. A missing number is a gap.
    pub sequence: u64,
    /// The largest tick in the block.
    pub last_tick: u64,
    /// The thread's events in blocks that are missing just before this one.
    pub overwritten_events: u64,
    /// The block holds tables, not calls.
    pub tables: bool,
    /// Records of this thread are missing before the block, whatever its sequence number says.
    pub gap_before: bool,
    /// The clock steps back inside the block, so some ticks may lie before its first.
    pub steps_back: bool,
    /// The calls that were open when the block began, if the writer knew them.
    pub open_calls: Option<OpenCalls<'a>>,
    /// In a side block, the first and the last tick of the samples and phases that it holds.
    pub side_span: Option<(u64, u64)>,
}

/// A call that was open when a block began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenCall<'a> {
    /// The function.
    pub id: u32,
    /// When it was entered.
    pub start_tick: u64,
    /// Its arguments. Only the first is stored.
    pub arguments: Arguments<'a>,
    /// It spans a gap or a step back of the clock.
    pub untrusted: bool,
}

impl OpenCall<'_> {
    /// The size of a listed call in bytes.
    pub const SIZE: usize = 24;

    /// A call without arguments, whose duration can be trusted.
    pub fn new(id: u32, start_tick: u64) -> Self {
        Self {
            id,
            start_tick,
            ..Self::default()
        }
    }

    /// The call, encoded as an item of a list.
    pub fn to_bytes(&self) -> [u8; OpenCall::SIZE] {
        let argument = self.arguments.iter().next();
        let mut bytes = [0; OpenCall::SIZE];
        LE::write_u32(&mut bytes, self.id);
        LE::write_u32(
            &mut bytes[4..],
            flag(argument.is_some(), HAS_ARGUMENT) | flag(self.untrusted, UNTRUSTED),
        );
        LE::write_u64(&mut bytes[8..], self.start_tick);
        LE::write_u64(&mut bytes[16..], argument.unwrap_or(0));
        bytes
    }
}

/// A thread's open calls: how many there are, and the outermost of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenCalls<'a> {
    depth: u32,
    listed: &'a [[u8; OpenCall::SIZE]],
}

impl<'a> OpenCalls<'a> {
    /// `depth` open calls, of which `listed` holds the outermost, each from [`OpenCall::to_bytes`].
    pub fn new(depth: u32, listed: &'a [[u8; OpenCall::SIZE]]) -> Self {
        Self {
            depth: depth.max(listed.len() as u32),
            listed,
        }
    }

    /// How many calls were open, listed or not.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// The listed calls, outermost first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = OpenCall<'a>> + use<'a> {
        self.listed.iter().map(|bytes| {
            let flags = LE::read_u32(&bytes[4..]);
            let argument = if flags & HAS_ARGUMENT != 0 {
                bytes[16..].as_chunks().0
            } else {
                &[]
            };
            OpenCall {
                id: LE::read_u32(bytes),
                start_tick: LE::read_u64(&bytes[8..]),
                arguments: Arguments::packed(argument),
                untrusted: flags & UNTRUSTED != 0,
            }
        })
    }
}

fn flag(set: bool, bit: u32) -> u32 {
    if set { bit } else { 0 }
}

impl<'a> BlockStart<'a> {
    pub(super) fn parse(input: &'a [u8]) -> Fields<'a, Self> {
        let (input, (incarnation, sequence, last_tick, overwritten_events, flags, depth, count)) =
            (le_u64, le_u64, le_u64, le_u64, le_u32, le_u32, le_u32).parse(input)?;
        let (input, listed) = take((count as usize).saturating_mul(OpenCall::SIZE)).parse(input)?;
        let (input, side_span) = cond(flags & SIDE != 0, (le_u64, le_u64)).parse(input)?;
        let start = Self {
            side_span,
            incarnation,
            sequence,
            last_tick,
            overwritten_events,
            tables: flags & TABLES != 0,
            gap_before: flags & GAP_BEFORE != 0,
            steps_back: flags & STEPS_BACK != 0,
            open_calls: (flags & OPEN_CALLS_KNOWN != 0)
                .then(|| OpenCalls::new(depth, listed.as_chunks().0)),
        };
        Ok((input, start))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let open = self.open_calls.unwrap_or_default();
        let flags = flag(self.tables, TABLES)
            | flag(self.gap_before, GAP_BEFORE)
            | flag(self.open_calls.is_some(), OPEN_CALLS_KNOWN)
            | flag(self.steps_back, STEPS_BACK)
            | flag(self.side_span.is_some(), SIDE);
        let mut fields = [0; 44];
        LE::write_u64_into(
            &[
                self.incarnation,
                self.sequence,
                self.last_tick,
                self.overwritten_events,
            ],
            &mut fields[..32],
        );
        LE::write_u32_into(
            &[flags, open.depth, open.listed.len() as u32],
            &mut fields[32..],
        );
        out.extend_from_slice(&fields);
        out.extend_from_slice(open.listed.as_flattened());
        if let Some((first, last)) = self.side_span {
            out.extend([first, last].map(u64::to_le_bytes).as_flattened());
        }
    }

    /// Fills in the span, in the encoded payload of a side block's start, which lists no calls.
    pub(crate) fn set_side_span(payload: &mut [u8], (first, last): (u64, u64)) {
        LE::write_u64_into(&[first, last], &mut payload[8 + 44..][..16]);
    }

    /// Fills in, in an encoded payload, the two fields that are known only at the block's end.
    pub(crate) fn set_times(payload: &mut [u8], last_tick: u64, steps_back: bool) {
        let fields = &mut payload[8..];
        LE::write_u64(&mut fields[16..], last_tick);
        let flags = LE::read_u32(&fields[32..]) & !STEPS_BACK | flag(steps_back, STEPS_BACK);
        LE::write_u32(&mut fields[32..], flags);
    }
}
