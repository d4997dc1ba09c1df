//! What the sleds' assembly knows of a thread's state. Offsets are in bytes.

use std::mem::offset_of;

use fdr_ring::writer::layout as writer;

use super::Thread;
use super::queue::Queue;
use super::shadow_stack::{Frame, ShadowStack, Token};

pub use super::THREAD_OFFSET;
pub use super::edges::{EDGE_BITS, EDGES, FAR, MIX, MIX_CALLER};

pub const STATUS: usize = offset_of!(Thread, status);
pub const ENABLED_EPOCH: usize = offset_of!(Thread, enabled_epoch);
pub const IS_SUSPENDED: usize = offset_of!(Thread, is_suspended);

pub const QUEUED: usize = offset_of!(Thread, queue) + Queue::LENGTH;
pub const ALLOWANCE: usize = offset_of!(Thread, queue) + Queue::SHEDDING[0];
pub const REFUSED_CALLS: usize = offset_of!(Thread, queue) + Queue::SHEDDING[1];
pub const TOP: usize = offset_of!(Thread, stack) + ShadowStack::TOP;
pub const LAST_FRAME: usize = offset_of!(Thread, stack) + ShadowStack::LAST;
pub const FOLLOW_TAILS_FROM: usize = offset_of!(Thread, follow_tails_from);
pub const MIN_TICKS: usize = offset_of!(Thread, min_ticks);

const WRITER: usize = offset_of!(Thread, writer);
pub const BASE: usize = WRITER + writer::BASE;
pub const CURSOR: usize = WRITER + writer::CURSOR;
pub const LIMIT: usize = WRITER + writer::LIMIT;
pub const LAST_TICK: usize = WRITER + writer::LAST_TICK;
pub const SETTLED: usize = WRITER + writer::SETTLED;
pub const OTHER_WORDS: usize = WRITER + writer::OTHER_WORDS;

// In a buffer.
pub const PUBLISHED_CURSOR: usize = writer::PUBLISHED_CURSOR;
pub const PUBLISHED_SETTLED: usize = writer::PUBLISHED_SETTLED;
pub const REWINDS: usize = writer::REWINDS;

pub const FRAME_BYTES: usize = size_of::<Frame>();
pub const FRAME_START: usize = offset_of!(Frame, start);
pub const FRAME_STACK_POINTER: usize = offset_of!(Frame, stack_pointer);
pub const FRAME_ARGUMENT: usize = offset_of!(Frame, argument);
const _: () = assert!(offset_of!(Frame, token) == 0);

pub const ON_MACHINE_STACK: u32 = Token::ON_MACHINE_STACK;
pub const MONOTONIC_BIT: u32 = super::MONOTONIC.trailing_zeros();
