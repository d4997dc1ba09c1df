//! A stack, and what it was taken for.

use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::{le_u16, le_u32, le_u64};

use crate::error::Fields;

const CUT: u16 = 1;
const ADDRESS_BITS: u32 = 48;

/// A place in the code that means the same in every process: a module, and an address in its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame(u64);

impl Frame {
    /// `address` is as the module's ELF file has it. Module 0 is unknown, and its addresses are the process's.
    #[inline]
    pub const fn new(module: u16, address: u64) -> Self {
        Self((module as u64) << ADDRESS_BITS | address & ((1 << ADDRESS_BITS) - 1))
    }

    /// The id of an [`Extension::Module`](super::Extension::Module), or 0.
    #[inline]
    pub const fn module(self) -> u16 {
        (self.0 >> ADDRESS_BITS) as u16
    }

    /// The address to look up. In a caller it lies inside the call instruction.
    #[inline]
    pub const fn address(self) -> u64 {
        self.0 & ((1 << ADDRESS_BITS) - 1)
    }

    /// The frame, encoded as an item of a list.
    #[inline]
    pub const fn to_bytes(self) -> [u8; 8] {
        self.0.to_le_bytes()
    }

    /// The inverse of [`Self::to_bytes`].
    #[inline]
    pub const fn from_bytes(bytes: [u8; 8]) -> Self {
        Self(u64::from_le_bytes(bytes))
    }
}

/// A stack, innermost frame first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frames<'a>(&'a [[u8; 8]]);

impl<'a> Frames<'a> {
    /// Each item is from [`Frame::to_bytes`].
    pub const fn new(frames: &'a [[u8; 8]]) -> Self {
        Self(frames)
    }

    /// The frame that lies `index` calls out from the innermost.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Frame> {
        self.0.get(index).copied().map(Frame::from_bytes)
    }

    /// The frames, innermost first.
    #[inline]
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = Frame> + DoubleEndedIterator + Clone + use<'a> {
        self.0.iter().copied().map(Frame::from_bytes)
    }

    pub(super) fn parse(input: &'a [u8]) -> Fields<'a, Self> {
        length_data(le_u32.map(|count| (count as usize).saturating_mul(8)))
            .map(|bytes: &'a [u8]| Self(bytes.as_chunks().0))
            .parse(input)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend((self.0.len() as u32).to_le_bytes());
        out.extend_from_slice(self.0.as_flattened());
    }
}

/// Why a stack was taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum SampleKind {
    /// The thread had used up a period of CPU time.
    #[default]
    Cpu = 0,
    /// The program asked for it.
    Backtrace = 1,
    /// The thread allocated memory.
    Allocation = 2,
    /// The thread touched a page that had to be mapped.
    MinorFault = 3,
    /// The thread touched a page that had to be read from a disk. The sample's tick is the fault's end.
    MajorFault = 4,
}

impl SampleKind {
    /// The inverse of `kind as u16`.
    pub fn from_code(code: u16) -> Option<Self> {
        [
            Self::Cpu,
            Self::Backtrace,
            Self::Allocation,
            Self::MinorFault,
            Self::MajorFault,
        ]
        .into_iter()
        .find(|&kind| kind as u16 == code)
    }

    /// Whether it is either kind of page fault.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::MinorFault | Self::MajorFault)
    }
}

/// One stack of one thread. Start from `Sample::default()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// See [`BlockStart::incarnation`](super::BlockStart::incarnation).
    pub incarnation: u64,
    /// When it was taken.
    pub tick: u64,
    /// Why it was taken.
    pub kind: SampleKind,
    /// The outer frames are missing.
    pub cut: bool,
    /// How many timer periods, allocations or page faults it stands for.
    pub weight: u64,
    /// For each of those: the nanoseconds of CPU time, which for a fault are an estimate, or the bytes allocated.
    pub value: u64,
    /// The name that the program had set on the thread; empty if none.
    pub class: &'a [u8],
    /// The stack.
    pub frames: Frames<'a>,
}

impl<'a> Sample<'a> {
    pub(super) fn parse(input: &'a [u8]) -> Fields<'a, Self> {
        let (input, (pid, tid, incarnation, tick)) =
            (le_u32, le_u32, le_u64, le_u64).parse(input)?;
        let (input, (kind, flags, weight, value)) = (
            le_u16.map_opt(SampleKind::from_code),
            le_u16,
            le_u64,
            le_u64,
        )
            .parse(input)?;
        let (input, class) = length_data(le_u32).parse(input)?;
        let (input, frames) = Frames::parse(input)?;
        let sample = Self {
            pid,
            tid,
            incarnation,
            tick,
            kind,
            cut: flags & CUT != 0,
            weight,
            value,
            class,
            frames,
        };
        Ok((input, sample))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let flags = if self.cut { CUT } else { 0 };
        for field in [
            &self.pid.to_le_bytes()[..],
            &self.tid.to_le_bytes(),
            &self.incarnation.to_le_bytes(),
            &self.tick.to_le_bytes(),
            &(self.kind as u16).to_le_bytes(),
            &flags.to_le_bytes(),
            &self.weight.to_le_bytes(),
            &self.value.to_le_bytes(),
            &(self.class.len() as u32).to_le_bytes(),
            self.class,
        ] {
            out.extend_from_slice(field);
        }
        self.frames.encode(out);
    }
}
