//! The shadow stack: the calls that are open on a thread, as a reader of its records will see them.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;

use crate::ring::{OpenCall, Stack};

/// Deeper calls are dropped and counted.
pub const MAX_DEPTH: usize = 1 << 16;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    pub call: OpenCall,
    /// Ties the frame to its guard. It is unique on its thread.
    pub token: u64,
    /// Where the machine's stack was at the entry.
    pub stack_pointer: usize,
}

impl Frame {
    #[inline(always)]
    pub fn new(id: u32, argument: Option<u64>, start: u64, token: u64, stack_pointer: usize) -> Self {
        let flags = if argument.is_some() { OpenCall::HAS_ARGUMENT } else { 0 };
        let call = OpenCall { id, flags, start, argument: argument.unwrap_or(0) };
        Self { call, token, stack_pointer }
    }

    pub fn argument(&self) -> Option<u64> {
        (self.call.flags & OpenCall::HAS_ARGUMENT != 0).then_some(self.call.argument)
    }
}

pub type Frames = [MaybeUninit<Frame>; MAX_DEPTH];

/// `bottom <= top <= end` lie in one array, or are all null. The frames below `top` are initialised.
#[repr(C)]
pub struct ShadowStack {
    top: Cell<*mut Frame>,
    bottom: Cell<*mut Frame>,
    end: Cell<*mut Frame>,
}

/// The room for one more frame.
pub struct Vacancy<'a> {
    stack: &'a ShadowStack,
    place: *mut Frame,
}

impl Vacancy<'_> {
    #[inline(always)]
    pub fn push(self, frame: Frame) {
        // SAFETY: `place` is below the end of the array.
        unsafe {
            self.place.write(frame);
            self.stack.top.set(self.place.add(1));
        }
    }
}

impl ShadowStack {
    pub const fn new() -> Self {
        let null = ptr::null_mut();
        Self { top: Cell::new(null), bottom: Cell::new(null), end: Cell::new(null) }
    }

    /// Empties the stack and moves it to `frames`.
    ///
    /// # Safety
    /// `frames` must be null, or valid and used by nothing else until the next call.
    pub unsafe fn move_to(&self, frames: *mut Frames) {
        let bottom = frames.cast::<Frame>();
        self.top.set(bottom);
        self.bottom.set(bottom);
        self.end.set(if frames.is_null() { bottom } else { bottom.wrapping_add(MAX_DEPTH) });
    }

    #[inline(always)]
    pub fn vacancy(&self) -> Option<Vacancy<'_>> {
        let place = self.top.get();
        (place != self.end.get()).then_some(Vacancy { stack: self, place })
    }

    /// The id of the innermost call, if that has `token`.
    #[inline(always)]
    pub fn id_on_top(&self, token: u64) -> Option<u32> {
        let top = self.top.get();
        // SAFETY: a stack that is not empty has a frame below its top.
        let frame = (top != self.bottom.get()).then(|| unsafe { &*top.sub(1) })?;
        (frame.token == token).then_some(frame.call.id)
    }

    /// Removes frames that [`Self::id_on_top`] or [`Self::find`] has just shown to be there.
    #[inline(always)]
    pub(super) fn pop(&self, frames: usize) {
        debug_assert!(frames <= self.frames().len());
        self.top.update(|top| top.wrapping_sub(frames));
    }

    /// How many frames lie above the call that has `token`, and its id.
    pub fn find(&self, token: u64) -> Option<(usize, u32)> {
        let (above, frame) = self.frames().rev().enumerate().find(|(_, frame)| frame.token == token)?;
        Some((above, frame.call.id))
    }

    fn frames(&self) -> impl DoubleEndedIterator<Item = Frame> + ExactSizeIterator {
        let bottom = self.bottom.get();
        let depth = (self.top.get().addr() - bottom.addr()) / size_of::<Frame>();
        // SAFETY: the frames below the top are initialised.
        (0..depth).map(move |index| unsafe { bottom.add(index).read() })
    }
}

impl Stack for ShadowStack {
    fn open_calls(&self) -> impl ExactSizeIterator<Item = OpenCall> {
        self.frames().map(|frame| frame.call)
    }
}
