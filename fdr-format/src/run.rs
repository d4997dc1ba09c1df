//! A fast decoder for runs of function records, which are nearly all of a log.
//!
//! A property test checks that it agrees with the nom parser.

use crate::record::{FunctionKind, FunctionRecord};

type Bytes = [u8; FunctionRecord::SIZE];

/// A function record that is known to be valid, still packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionWord(u64);

impl FunctionWord {
    /// The function's id.
    #[inline]
    pub fn id(self) -> u32 {
        self.0 as u32 >> 4
    }

    /// Ticks since the record before.
    #[inline]
    pub fn delta(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Whether this begins a call.
    #[inline]
    pub fn is_entry(self) -> bool {
        // The entries are kinds 0 and 3. Adding one makes them 1 and 4, the two results with bit 1 clear.
        (self.0 as u32).wrapping_add(2) & 4 == 0
    }

    /// Whether this is an exit of the function that `entry` enters.
    #[inline]
    pub fn is_exit_of(self, entry: Self) -> bool {
        !self.is_entry() && self.id() == entry.id()
    }

    /// What happened.
    #[inline]
    pub fn kind(self) -> FunctionKind {
        match self.0 >> 1 & 3 {
            0 => FunctionKind::Enter,
            1 => FunctionKind::Exit,
            2 => FunctionKind::TailExit,
            _ => FunctionKind::EnterWithArguments,
        }
    }

    /// All fields.
    #[inline]
    pub(crate) fn record(self) -> FunctionRecord {
        FunctionRecord {
            kind: self.kind(),
            id: self.id(),
            delta: self.delta(),
        }
    }
}

/// Consecutive valid function records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionRun<'a>(&'a [Bytes]);

/// The bits that mark a metadata record, or a kind that does not exist.
const INVALID_BITS: u64 = 0b1001;

#[inline]
fn is_function_record(bytes: &Bytes) -> bool {
    let word = u64::from_le_bytes(*bytes);
    word & INVALID_BITS == 0 && word != 0
}

/// The sum of the deltas, if all are function records with a delta under 2^31.
///
/// Only a zero or a larger delta sets the top bit of `word - 1`. SSE2 has no comparison of whole words,
/// so the compiler would not vectorise an exact test.
#[inline]
fn ticks_of_usual_records(group: &[Bytes]) -> Option<u64> {
    let (mut bits, mut bits_less_one, mut ticks) = (0, 0, 0u64);
    for word in group.iter().map(|bytes| u64::from_le_bytes(*bytes)) {
        bits |= word;
        bits_less_one |= word.wrapping_sub(1);
        ticks = ticks.wrapping_add(word >> 32);
    }
    (bits & INVALID_BITS | bits_less_one >> 63 == 0).then_some(ticks)
}

impl<'a> FunctionRun<'a> {
    /// The longest run that `input` starts with, which may be empty.
    #[inline]
    pub fn scan(input: &'a [u8]) -> Self {
        Self::scan_with_ticks(input).0
    }

    /// [`Self::scan`] and [`Self::ticks`] in one pass.
    #[inline]
    pub fn scan_with_ticks(input: &'a [u8]) -> (Self, u64) {
        const GROUP: usize = 32;
        let (words, _) = input.as_chunks::<{ FunctionRecord::SIZE }>();
        if !words.first().is_some_and(is_function_record) {
            return (Self(&[]), 0);
        }
        let (groups, _) = words.as_chunks::<GROUP>();
        let (mut count, mut ticks) = (0, 0u64);
        for more in groups.iter().map_while(|it| ticks_of_usual_records(it)) {
            (count, ticks) = (count + GROUP, ticks.wrapping_add(more));
        }
        let rest = words[count..].iter();
        for bytes in rest.take_while(|word| is_function_record(word)) {
            let delta = u64::from_le_bytes(*bytes) >> 32;
            (count, ticks) = (count + 1, ticks.wrapping_add(delta));
        }
        (Self(&words[..count]), ticks)
    }

    /// The number of records.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no records.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The records, still encoded as in the file.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0.as_flattened()
    }

    /// The first `count` records, or all if there are fewer, and the rest.
    #[inline]
    pub fn split_at(self, count: usize) -> (Self, Self) {
        let (first, rest) = self.0.split_at(count.min(self.len()));
        (Self(first), Self(rest))
    }

    /// The first record, and the rest.
    #[inline]
    pub fn split_first(self) -> Option<(FunctionWord, Self)> {
        let (first, rest) = self.0.split_first()?;
        Some((FunctionWord(u64::from_le_bytes(*first)), Self(rest)))
    }

    /// The sum of the deltas.
    #[inline]
    pub fn ticks(&self) -> u64 {
        self.iter()
            .fold(0, |sum, word| sum.wrapping_add(word.delta().into()))
    }

    /// The records, in order.
    #[inline]
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = FunctionWord> + DoubleEndedIterator + Clone + use<'a> {
        self.0
            .iter()
            .map(|bytes| FunctionWord(u64::from_le_bytes(*bytes)))
    }
}
