//! A cycle, or a phase of one.

use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::{le_u16, le_u32, le_u64};

use crate::error::Fields;

const UNFINISHED: u16 = 1;
const INSIDE_PAUSE: u16 = 2;

/// What a [`Phase`] record stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PhaseKind {
    /// A whole cycle, which holds phases.
    #[default]
    Cycle = 0,
    /// A phase that holds up the program's other work.
    Pause = 1,
    /// A phase that runs beside it.
    Concurrent = 2,
}

impl PhaseKind {
    /// The inverse of `kind as u16`.
    pub fn from_code(code: u16) -> Option<Self> {
        [Self::Cycle, Self::Pause, Self::Concurrent]
            .into_iter()
            .find(|&kind| kind as u16 == code)
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cycle => "cycle",
            Self::Pause => "pause",
            Self::Concurrent => "concurrent",
        }
    }
}

/// A cycle or a phase. Start from `Phase::default()`.
///
/// It names its own cycle and level, and says if it is inside a pause, so it stays right when others are lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Phase<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// See [`BlockStart::incarnation`](super::BlockStart::incarnation).
    pub incarnation: u64,
    /// Unique in the log, and larger for those that were begun later.
    pub id: u64,
    /// The id of its cycle. A cycle has its own, and so has an outermost phase outside any cycle.
    pub cycle: u64,
    /// When it began.
    pub start_tick: u64,
    /// When it ended; if it is unfinished, when it was last known to be open.
    pub end_tick: u64,
    /// What it is.
    pub kind: PhaseKind,
    /// How many phases of its cycle are around it.
    pub level: u16,
    /// Its end is not known.
    pub unfinished: bool,
    /// A pause was open on its thread when it began.
    pub inside_pause: bool,
    /// How many phases its cycle had begun, recorded or not. They were counted between its start and its end.
    pub phases_so_far: u64,
    /// The program's name for it.
    pub name: &'a [u8],
}

impl<'a> Phase<'a> {
    pub(super) fn parse(input: &'a [u8]) -> Fields<'a, Self> {
        let (input, (pid, tid, incarnation, id, cycle)) =
            (le_u32, le_u32, le_u64, le_u64, le_u64).parse(input)?;
        let (input, (start_tick, end_tick, phases_so_far)) =
            (le_u64, le_u64, le_u64).parse(input)?;
        let (input, (kind, level, flags)) =
            (le_u16.map_opt(PhaseKind::from_code), le_u16, le_u16).parse(input)?;
        let (input, name) = length_data(le_u32).parse(input)?;
        let phase = Self {
            pid,
            tid,
            incarnation,
            id,
            cycle,
            start_tick,
            end_tick,
            kind,
            level,
            unfinished: flags & UNFINISHED != 0,
            inside_pause: flags & INSIDE_PAUSE != 0,
            phases_so_far,
            name,
        };
        Ok((input, phase))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags = flag(self.unfinished, UNFINISHED) | flag(self.inside_pause, INSIDE_PAUSE);
        out.extend([self.pid, self.tid].map(u32::to_le_bytes).as_flattened());
        let wide = [
            self.incarnation,
            self.id,
            self.cycle,
            self.start_tick,
            self.end_tick,
            self.phases_so_far,
        ];
        out.extend(wide.map(u64::to_le_bytes).as_flattened());
        let narrow = [self.kind as u16, self.level, flags];
        out.extend(narrow.map(u16::to_le_bytes).as_flattened());
        out.extend((self.name.len() as u32).to_le_bytes());
        out.extend(self.name);
    }
}
