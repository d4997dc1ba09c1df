//! The shadow stack: the calls that are open on a thread, as a reader of its records will see them.

use std::cell::Cell;
use std::ptr;

use crate::ring::{OpenCall, Stack, entry_word};

/// Deeper calls are dropped and counted.
pub const MAX_DEPTH: usize = 1 << 16;

/// Ties a call's frame to its guard. It is never 0.
///
/// The low half is that of the call's entry record. The high half is a serial number, which tells
/// calls of one function apart when guards are dropped out of order. It comes round after 2^32.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Token(pub u64);

impl Token {
    /// A bit that is clear in every function record.
    const COUNTED: u32 = 1;
    const WITH_ARGUMENT: u32 = entry_word(0, true);

    /// For a call whose entry is at `position` in the thread's records, which takes no counter.
    /// `word` is that of an entry without an argument.
    #[inline(always)]
    pub fn at(position: u32, word: u32, has_argument: bool) -> Self {
        let kind = if has_argument { Self::WITH_ARGUMENT } else { 0 };
        Self(u64::from(position) << 32 | u64::from(word | kind))
    }

    /// For a call that has no position yet. It differs from every token of [`Self::at`].
    pub fn counted(serial: u32, id: u32, has_argument: bool) -> Self {
        Self::at(serial, entry_word(id, false) | Self::COUNTED, has_argument)
    }

    /// The low half of the entry record, for a token of [`Self::at`].
    #[inline(always)]
    pub fn entry_word(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn id(self) -> u32 {
        self.0 as u32 >> 4
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    pub token: Token,
    pub start: u64,
    /// Where the machine's stack was at the entry.
    pub stack_pointer: usize,
    /// Left over from an earlier call, unless the token says that there is one.
    pub argument: u64,
}

impl Frame {
    pub fn argument(&self) -> Option<u64> {
        (self.token.entry_word() & Token::WITH_ARGUMENT != 0).then_some(self.argument)
    }
}

/// The first frame stays zero. No token matches it, which spares an exit the check for an empty stack.
pub type Frames = [Frame; 1 + MAX_DEPTH];

/// `bottom <= top` point into one [`Frames`], at its first frame and the innermost call's, or are null.
#[repr(C)]
pub struct ShadowStack {
    top: Cell<*mut Frame>,
    bottom: Cell<*mut Frame>,
}

impl ShadowStack {
    pub const fn new() -> Self {
        Self {
            top: Cell::new(ptr::null_mut()),
            bottom: Cell::new(ptr::null_mut()),
        }
    }

    /// Empties the stack and moves it to `frames`.
    ///
    /// # Safety
    /// `frames` must be null, or start with a frame of zeros and be used by nothing else until the
    /// next call.
    pub unsafe fn move_to(&self, frames: *mut Frames) {
        self.top.set(frames.cast());
        self.bottom.set(frames.cast());
    }

    pub fn free_frames(&self) -> usize {
        if self.bottom.get().is_null() {
            0
        } else {
            MAX_DEPTH - self.depth()
        }
    }

    /// Does nothing if the stack is full.
    pub fn push(&self, frame: Frame) {
        if self.free_frames() > 0 {
            // SAFETY: just checked.
            unsafe {
                self.push_unchecked(
                    frame.token,
                    frame.start,
                    frame.stack_pointer,
                    frame.argument(),
                )
            };
        }
    }

    /// # Safety
    /// There must be a free frame.
    #[inline(always)]
    pub unsafe fn push_unchecked(
        &self,
        token: Token,
        start: u64,
        stack_pointer: usize,
        argument: Option<u64>,
    ) {
        // SAFETY: the free frames follow the top.
        let frame = unsafe { &mut *self.top.get().add(1) };
        (frame.token, frame.start, frame.stack_pointer) = (token, start, stack_pointer);
        if let Some(value) = argument {
            frame.argument = value;
        }
        self.top.update(|top| top.wrapping_add(1));
    }

    /// Removes the innermost call, if that has `token`.
    ///
    /// # Safety
    /// The stack must have memory.
    #[inline(always)]
    pub unsafe fn try_pop(&self, token: Token) -> bool {
        // SAFETY: the top is a frame, if only the first.
        let is_on_top = unsafe { (*self.top.get()).token } == token;
        if is_on_top {
            self.pop(1);
        }
        is_on_top
    }

    /// Removes frames that [`Self::find`] has just shown to be there.
    #[inline(always)]
    pub(super) fn pop(&self, frames: usize) {
        debug_assert!(frames <= self.depth());
        self.top.update(|top| top.wrapping_sub(frames));
    }

    /// How many frames lie above the call that has `token`.
    pub fn find(&self, token: Token) -> Option<usize> {
        self.frames().rev().position(|frame| frame.token == token)
    }

    fn depth(&self) -> usize {
        (self.top.get().addr() - self.bottom.get().addr()) / size_of::<Frame>()
    }

    fn frames(&self) -> impl DoubleEndedIterator<Item = Frame> + ExactSizeIterator {
        let bottom = self.bottom.get();
        // SAFETY: these frames lie between the bottom and the top.
        (0..self.depth()).map(move |index| unsafe { bottom.add(1 + index).read() })
    }
}

impl Stack for ShadowStack {
    fn open_calls(&self) -> impl ExactSizeIterator<Item = OpenCall> {
        self.frames().map(|frame| OpenCall {
            id: frame.token.id(),
            flags: frame.argument().map_or(0, |_| OpenCall::HAS_ARGUMENT),
            start: frame.start,
            argument: frame.argument().unwrap_or(0),
        })
    }
}
