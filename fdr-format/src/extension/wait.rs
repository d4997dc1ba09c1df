//! A long wait in the C library, and the wake-up that may have ended it.

use nom::Parser;
use nom::combinator::cond;
use nom::multi::length_data;
use nom::number::complete::{le_u16, le_u32, le_u64};

use super::sample::Frames;
use crate::error::Fields;

const CUT: u16 = 1;
const UNFINISHED: u16 = 2;
const TIMED_OUT: u16 = 4;
const HOLDER_IS_INFERRED: u16 = 1 << 8;
const HOLDER_IS_GONE: u16 = 1 << 9;
const HAS_OTHER_HOLDERS: u16 = 1 << 10;

/// What a thread waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WaitKind {
    /// Anything else that can block, such as `open` or `getaddrinfo`.
    #[default]
    Other = 0,
    /// A mutex, or either side of a reader-writer lock.
    Lock = 1,
    /// A condition variable.
    Condition = 2,
    /// A semaphore.
    Semaphore = 3,
    /// The other threads at a barrier.
    Barrier = 4,
    /// A bare futex. Only its stack says what is built on it.
    Futex = 5,
    /// The end of a thread.
    Join = 6,
    /// The end of a child process.
    Child = 7,
    /// Time to pass.
    Sleep = 8,
    /// Any of several descriptors.
    Poll = 9,
    /// A lock on a file.
    FileLock = 10,
    /// Data to read, or a connection to accept.
    Read = 11,
    /// Room to write, or a connection to be made.
    Write = 12,
    /// Data to reach the disk.
    Sync = 13,
}

impl WaitKind {
    /// Every kind, in the order of their numbers.
    pub const ALL: &[Self] = &[
        Self::Other,
        Self::Lock,
        Self::Condition,
        Self::Semaphore,
        Self::Barrier,
        Self::Futex,
        Self::Join,
        Self::Child,
        Self::Sleep,
        Self::Poll,
        Self::FileLock,
        Self::Read,
        Self::Write,
        Self::Sync,
    ];

    /// The word for it in output formats.
    pub fn name(self) -> &'static str {
        match self {
            Self::Other => "other",
            Self::Lock => "lock",
            Self::Condition => "condition",
            Self::Semaphore => "semaphore",
            Self::Barrier => "barrier",
            Self::Futex => "futex",
            Self::Join => "join",
            Self::Child => "child",
            Self::Sleep => "sleep",
            Self::Poll => "poll",
            Self::FileLock => "file_lock",
            Self::Read => "read",
            Self::Write => "write",
            Self::Sync => "sync",
        }
    }
}

/// A time that a thread spent in a function of the C library that can block. Start from `Wait::default()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// See [`BlockStart::incarnation`](super::BlockStart::incarnation).
    pub incarnation: u64,
    /// When it began.
    pub start_tick: u64,
    /// When it ended, or was last known to last.
    pub end_tick: u64,
    /// What it waited for.
    pub kind: WaitKind,
    /// It had not ended when the log was written.
    pub unfinished: bool,
    /// Its time limit or a signal ended it, so no wake-up did.
    pub timed_out: bool,
    /// The stack's outer frames are missing.
    pub cut: bool,
    /// Equals that of the [`Wake`]s of the same object, in any process. 0 if there is none.
    pub object: u64,
    /// For a condition variable, the object of its mutex, which the call takes again before it returns. Else 0.
    pub mutex: u64,
    /// The pid and the tid of the thread that is known to be awaited: a lock's owner, a joined thread, or a child.
    pub holder: Option<(u32, u32)>,
    /// The little-endian tids of further holders in that process, such as a lock's readers.
    pub other_holders: &'a [[u8; 4]],
    /// The lock does not name its owner, and the holders are the threads that have its address.
    pub holder_is_inferred: bool,
    /// The holder has ended, or stayed in the parent of a `fork`.
    pub holder_is_gone: bool,
    /// The name of the function, such as `fdatasync`.
    pub call: &'a [u8],
    /// The file's path or the socket's peer; empty if there is none.
    pub target: &'a [u8],
    /// The stack, from the function's caller on.
    pub frames: Frames<'a>,
}

/// What a thread did to an object that another waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WakeKind {
    /// It signalled, posted, wrote or read. A futex's wake-ups are of this kind, whatever is built on it.
    #[default]
    Signal = 0,
    /// It gave up a lock that it held alone.
    Release = 1,
    /// It gave up a lock that others may have held too.
    ReleaseShared = 2,
    /// It ended.
    Exit = 3,
}

impl WakeKind {
    /// Every kind, in the order of their numbers.
    pub const ALL: &[Self] = &[Self::Signal, Self::Release, Self::ReleaseShared, Self::Exit];

    /// The word for it in output formats.
    pub fn name(self) -> &'static str {
        match self {
            Self::Signal => "signal",
            Self::Release => "release",
            Self::ReleaseShared => "release_shared",
            Self::Exit => "exit",
        }
    }
}

/// A thread's release or signal of an object while another waited for it. Start from `Wake::default()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "wake-up")]
pub struct Wake<'a> {
    /// The process.
    pub pid: u32,
    /// The thread that did it.
    pub tid: u32,
    /// See [`BlockStart::incarnation`](super::BlockStart::incarnation).
    pub incarnation: u64,
    /// Just before it took effect, and so before the end of any wait that it ended.
    pub tick: u64,
    /// What the thread did.
    pub kind: WakeKind,
    /// The stack's outer frames are missing.
    pub cut: bool,
    /// As in [`Wait::object`].
    pub object: u64,
    /// The name of the function, such as `pthread_mutex_unlock`.
    pub call: &'a [u8],
    /// The stack, from the function's caller on.
    pub frames: Frames<'a>,
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// Later releases may tell more kinds apart.
fn kind_of<T: Copy + Default>(all: &[T], code: u16) -> T {
    all.get(usize::from(code)).copied().unwrap_or_default()
}

impl<'a> Wait<'a> {
    /// How long it lasted, or has so far.
    pub fn duration_ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.start_tick)
    }

    /// The pid and the tid of each holder.
    pub fn holders(&self) -> impl Iterator<Item = (u32, u32)> + use<'a> {
        let others = self.other_holders;
        self.holder.into_iter().flat_map(move |first| {
            let others = (others.iter()).map(move |&tid| (first.0, u32::from_le_bytes(tid)));
            std::iter::once(first).chain(others)
        })
    }

    pub(super) fn parse(input: &'a [u8]) -> Fields<'a, Self> {
        let (input, (pid, tid, incarnation, start_tick, end_tick)) =
            (le_u32, le_u32, le_u64, le_u64, le_u64).parse(input)?;
        let (input, (kind, flags, object, mutex, holder)) =
            (le_u16, le_u16, le_u64, le_u64, (le_u32, le_u32)).parse(input)?;
        let (input, (call, target, frames)) =
            (length_data(le_u32), length_data(le_u32), Frames::parse).parse(input)?;
        let (input, other_holders) =
            cond(flags & HAS_OTHER_HOLDERS != 0, length_data(le_u32)).parse(input)?;
        let wait = Self {
            other_holders: other_holders.unwrap_or_default().as_chunks().0,
            holder_is_inferred: flags & HOLDER_IS_INFERRED != 0,
            holder_is_gone: flags & HOLDER_IS_GONE != 0,
            pid,
            tid,
            incarnation,
            start_tick,
            end_tick,
            kind: kind_of(WaitKind::ALL, kind),
            unfinished: flags & UNFINISHED != 0,
            timed_out: flags & TIMED_OUT != 0,
            cut: flags & CUT != 0,
            object,
            mutex,
            holder: Some(holder).filter(|&holder| holder != (0, 0)),
            call,
            target,
            frames,
        };
        Ok((input, wait))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let flags = u16::from(self.cut) * CUT
            + u16::from(self.unfinished) * UNFINISHED
            + u16::from(self.holder_is_inferred) * HOLDER_IS_INFERRED
            + u16::from(self.holder_is_gone) * HOLDER_IS_GONE
            + u16::from(!self.other_holders.is_empty()) * HAS_OTHER_HOLDERS
            + u16::from(self.timed_out) * TIMED_OUT;
        let holder: [u32; 2] = self.holder.unwrap_or_default().into();
        let times = [self.incarnation, self.start_tick, self.end_tick];
        out.extend([self.pid, self.tid].map(u32::to_le_bytes).as_flattened());
        out.extend(times.map(u64::to_le_bytes).as_flattened());
        out.extend(
            [self.kind as u16, flags]
                .map(u16::to_le_bytes)
                .as_flattened(),
        );
        out.extend(
            [self.object, self.mutex]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        out.extend(holder.map(u32::to_le_bytes).as_flattened());
        put_bytes(out, self.call);
        put_bytes(out, self.target);
        self.frames.encode(out);
        if !self.other_holders.is_empty() {
            put_bytes(out, self.other_holders.as_flattened());
        }
    }
}

impl<'a> Wake<'a> {
    pub(super) fn parse(input: &'a [u8]) -> Fields<'a, Self> {
        let (input, (pid, tid, incarnation, tick)) =
            (le_u32, le_u32, le_u64, le_u64).parse(input)?;
        let (input, (kind, flags, object, call, frames)) =
            (le_u16, le_u16, le_u64, length_data(le_u32), Frames::parse).parse(input)?;
        let wake = Self {
            pid,
            tid,
            incarnation,
            tick,
            kind: kind_of(WakeKind::ALL, kind),
            cut: flags & CUT != 0,
            object,
            call,
            frames,
        };
        Ok((input, wake))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let flags = u16::from(self.cut) * CUT;
        out.extend([self.pid, self.tid].map(u32::to_le_bytes).as_flattened());
        out.extend(
            [self.incarnation, self.tick]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        out.extend(
            [self.kind as u16, flags]
                .map(u16::to_le_bytes)
                .as_flattened(),
        );
        out.extend(self.object.to_le_bytes());
        put_bytes(out, self.call);
        self.frames.encode(out);
    }
}
