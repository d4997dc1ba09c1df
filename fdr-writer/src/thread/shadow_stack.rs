//! The shadow stack: the calls that are open on a thread, as a reader of its records will see them.

use std::cell::Cell;
use std::mem::offset_of;
use std::ptr;

use fdr_ring::{OpenCall, Stack, entry_word};

/// Deeper calls are dropped and counted.
pub const MAX_DEPTH: usize = 1 << 16;

/// Names a call's frame. It is never 0.
///
/// The low half is that of the call's entry record, with two flags. For a guard, the high half is a
/// serial number, which tells calls of one function apart when guards are dropped out of order, and
/// comes round after 2^32. For a sled or a hook, it is the low half of the call's return address.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Token(pub u64);

impl Token {
    /// A bit that is clear in every function record.
    const COUNTED: u32 = 1;
    /// Another such bit. The call has a place on the machine's stack, and no guard.
    pub const ON_MACHINE_STACK: u32 = 8;
    const HOOKED: u32 = Self::ON_MACHINE_STACK | Self::COUNTED;
    const WITH_ARGUMENT: u32 = entry_word(0, true);
    /// The two bits of [`Self::WITH_ARGUMENT`]. A hook has neither, and the upper one alone tells of an argument.
    const NO_HOOK: u32 = 2;
    const HAS_ARGUMENT: u32 = 4;
    const TAIL_CALLED: u32 = Self::HOOKED | Self::NO_HOOK;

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

    pub fn of_sled(id: u32, return_address: usize, has_argument: bool) -> Self {
        Self::at(
            return_address as u32,
            entry_word(id, false) | Self::ON_MACHINE_STACK,
            has_argument,
        )
    }

    #[inline(always)]
    pub fn of_hook(id: u32, return_address: usize) -> Self {
        Self::at(
            return_address as u32,
            entry_word(id, false) | Self::HOOKED,
            false,
        )
    }

    pub fn is_on_machine_stack(self) -> bool {
        self.0 as u32 & Self::ON_MACHINE_STACK != 0
    }

    #[inline(always)]
    pub fn is_of_hook(self) -> bool {
        self.0 as u32 & Self::TAIL_CALLED == Self::HOOKED
    }

    /// For a sled's call whose exit also ends the call below it. No fast path takes that exit.
    pub fn tail_called(self) -> Self {
        Self(self.0 | u64::from(Self::TAIL_CALLED))
    }

    pub fn is_tail_called(self) -> bool {
        self.0 as u32 & Self::TAIL_CALLED == Self::TAIL_CALLED
    }

    #[inline(always)]
    pub fn return_address(self) -> u32 {
        (self.0 >> 32) as u32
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
    /// For a sled, where a call would push the return address. For a hook, the stack pointer in the function's
    /// body. A guard has no place of its own, and repeats that of the frame below.
    pub stack_pointer: usize,
    /// Left over from an earlier call, unless the token says that there is one. A hook has none,
    /// and keeps [`super::dead_frames`]'s two values here.
    pub argument: u64,
}

impl Frame {
    pub fn argument(&self) -> Option<u64> {
        (self.token.entry_word() & Token::HAS_ARGUMENT != 0).then_some(self.argument)
    }
}

/// The frames that hold no call. No token matches the first, which spares an exit the check for an empty stack. The last is
/// spare, so that an entry may fill in its frame before it knows that there is room.
pub const SPARE_FRAMES: usize = 2;

/// The first frame's stack pointer.
pub const NO_STACK_POINTER: usize = usize::MAX;

/// `bottom <= top <= last` point into one array, or are null: at its first frame, the innermost call's, and the last
/// that may hold a call.
#[repr(C)]
pub struct ShadowStack {
    top: Cell<*mut Frame>,
    last: Cell<*mut Frame>,
    bottom: Cell<*mut Frame>,
}

impl ShadowStack {
    #[allow(dead_code, reason = "only some CPUs have sleds")]
    pub const TOP: usize = offset_of!(Self, top);

    #[allow(dead_code, reason = "only some CPUs have sleds")]
    pub const LAST: usize = offset_of!(Self, last);

    pub const fn new() -> Self {
        Self {
            top: Cell::new(ptr::null_mut()),
            last: Cell::new(ptr::null_mut()),
            bottom: Cell::new(ptr::null_mut()),
        }
    }

    /// Empties the stack, and leaves it without memory.
    pub fn clear(&self) {
        for pointer in [&self.top, &self.last, &self.bottom] {
            pointer.set(ptr::null_mut());
        }
    }

    /// Moves the stack with its calls to `frames`, unless it is there already. Says whether it did.
    ///
    /// # Safety
    /// `frames` must have room for the open calls and [`SPARE_FRAMES`], start with a token of 0, and be used by nothing else
    /// until the stack moves on or is cleared.
    pub unsafe fn move_to(&self, frames: *mut [Frame]) -> bool {
        let (bottom, depth) = (frames.cast::<Frame>(), self.depth());
        if bottom == self.bottom.get() {
            return false;
        }
        // SAFETY: `frames` has room for the first frame and all open calls.
        unsafe {
            (*bottom).stack_pointer = NO_STACK_POINTER;
            (self.frames().zip(1..)).for_each(|(frame, index)| bottom.add(index).write(frame));
        }
        self.bottom.set(bottom);
        self.top.set(bottom.wrapping_add(depth));
        self.last
            .set(bottom.wrapping_add(frames.len() - SPARE_FRAMES));
        true
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.top.get() >= self.last.get()
    }

    /// Fills in the frame above the top, runs `publish`, and only then counts the frame. Does nothing
    /// if the stack is full.
    pub fn push(&self, frame: Frame, publish: impl FnOnce()) {
        if !self.is_full() {
            // SAFETY: the stack is not full, so there is a frame above the top.
            unsafe { self.top.get().add(1).write(frame) };
            publish();
            self.top.update(|top| top.wrapping_add(1));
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

    /// The innermost call's frame, or the first frame.
    ///
    /// # Safety
    /// The stack must have memory, as it has while the fast path is enabled.
    #[inline(always)]
    pub unsafe fn top_unchecked(&self) -> Frame {
        // SAFETY: the top is a frame, if only the first.
        unsafe { self.top.get().read() }
    }

    /// The frame that has `above` frames above it. Beyond the outermost call, it is the first frame.
    #[inline(always)]
    pub fn frame(&self, above: usize) -> Frame {
        const FIRST: Frame = Frame {
            token: Token(0),
            start: 0,
            stack_pointer: NO_STACK_POINTER,
            argument: 0,
        };
        self.frames().nth_back(above).unwrap_or(FIRST)
    }

    /// Moves the top. Frames above it keep their content until they are filled in again.
    pub fn set_depth(&self, depth: usize) {
        self.top
            .set(self.bottom.get().wrapping_add(depth).min(self.last.get()));
    }

    /// Removes frames that are known to be there.
    #[inline(always)]
    pub(super) fn pop(&self, frames: usize) {
        debug_assert!(frames <= self.depth());
        self.top.update(|top| top.wrapping_sub(frames));
    }

    /// How many frames lie above the call that has `token`.
    pub fn find(&self, token: Token) -> Option<usize> {
        self.frames().rev().position(|frame| frame.token == token)
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        (self.top.get().addr() - self.bottom.get().addr()) / size_of::<Frame>()
    }

    /// Outermost first.
    #[inline(always)]
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame> + ExactSizeIterator {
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
