//! A stretch of time in which a thread ran, or did not.

use nom::Parser;
use nom::combinator::opt;
use nom::number::complete::{le_u32, le_u64};

use crate::error::Fields;

const NO_CPU: u32 = u32::MAX;
const THROTTLED: u32 = 1;

/// What a thread was doing. A wait may include the time from its wake-up until the thread runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadState {
    /// It was on a CPU.
    Running = 0,
    /// It could have run, and had no CPU.
    Preempted = 1,
    /// It waited, and for what is not known.
    #[default]
    Blocked = 2,
    /// It waited in a sleep.
    Sleeping = 3,
    /// It waited on a futex: a lock, a condition variable or the like.
    Locked = 4,
    /// It waited for a file, a pipe or a socket.
    Io = 5,
}

impl ThreadState {
    /// Every state, in the order of their numbers.
    pub const ALL: &[Self] = &[
        Self::Running,
        Self::Preempted,
        Self::Blocked,
        Self::Sleeping,
        Self::Locked,
        Self::Io,
    ];

    /// The state with this number.
    pub fn from_code(code: u32) -> Option<Self> {
        Self::ALL.get(code as usize).copied()
    }

    /// Its name on a timeline.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Preempted => "preempted",
            Self::Blocked => "blocked",
            Self::Sleeping => "blocked: sleep",
            Self::Locked => "blocked: lock",
            Self::Io => "blocked: I/O",
        }
    }
}

/// An interval in which a thread was in one state: on a CPU, preempted or blocked.
///
/// Nothing is known of the time that no stretch covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "off-CPU", alias = "context switch")]
pub struct Stretch {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The newest [incarnation](super::BlockStart::incarnation) with these ids.
    pub incarnation: u64,
    /// When it began.
    pub start_tick: u64,
    /// When it ended, or was last known to last.
    pub end_tick: u64,
    /// What the thread was doing.
    pub state: ThreadState,
    /// The uncertainty of its ends: for up to this many ticks, near its start or its end, the thread
    /// was in another state. A stretch with slack may overlap others, but no time in its state counts twice.
    pub slack_ticks: u64,
    /// The CPU that the thread ran on or waited for, if that is known.
    pub cpu: Option<u32>,
    /// Whether this only marks a window in which a CPU quota held the thread's cgroup back. It is then all slack.
    pub is_throttled: bool,
}

impl Stretch {
    pub(super) fn parse_with_slack(input: &[u8]) -> Fields<'_, Self> {
        let (input, (exact, slack_ticks)) = (Self::parse_start, le_u64).parse(input)?;
        Self {
            slack_ticks,
            ..exact
        }
        .parse_end(input)
    }

    pub(super) fn parse(input: &[u8]) -> Fields<'_, Self> {
        let (input, stretch) = Self::parse_start(input)?;
        stretch.parse_end(input)
    }

    /// The first release had no such fields.
    fn parse_end(mut self, input: &[u8]) -> Fields<'_, Self> {
        let (input, fields) = opt((le_u32, le_u32)).parse(input)?;
        if let Some((cpu, flags)) = fields {
            self.cpu = (cpu != NO_CPU).then_some(cpu);
            self.is_throttled = flags & THROTTLED != 0;
        }
        Ok((input, self))
    }

    fn parse_start(input: &[u8]) -> Fields<'_, Self> {
        // Later releases may tell more kinds of waits apart.
        let state = le_u32.map(|code| ThreadState::from_code(code).unwrap_or_default());
        (le_u32, le_u32, le_u64, le_u64, le_u64, state)
            .map(
                |(pid, tid, incarnation, start_tick, end_tick, state)| Self {
                    pid,
                    tid,
                    incarnation,
                    start_tick,
                    end_tick,
                    state,
                    ..Self::default()
                },
            )
            .parse(input)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend([self.pid, self.tid].map(u32::to_le_bytes).as_flattened());
        let words = [self.incarnation, self.start_tick, self.end_tick];
        out.extend(words.map(u64::to_le_bytes).as_flattened());
        out.extend((self.state as u32).to_le_bytes());
        if self.slack_ticks > 0 {
            out.extend(self.slack_ticks.to_le_bytes());
        }
        if self.cpu.is_some() || self.is_throttled {
            let flags = if self.is_throttled { THROTTLED } else { 0 };
            let fields = [self.cpu.unwrap_or(NO_CPU), flags];
            out.extend(fields.map(u32::to_le_bytes).as_flattened());
        }
    }
}
