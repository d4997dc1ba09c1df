//! Which addresses are on the thread's own stack, and reading stacks that may have been unmapped.
//!
//! `pthread_getattr_np` locks and allocates. But a stack ends at the thread's control block, or at
//! the auxiliary vector, and begins above a page that cannot be read.

use std::cell::Cell;

use fdr_ring::os;

/// Addresses this close are taken to be on one stack. Even small fibers keep theirs further apart.
pub const NEAR: usize = 5 << 10;
/// Memory has one protection over at least this many bytes.
const PAGE: usize = 4096;
/// The kernel maps nothing else this close to the main thread's stack.
const MAX_MAIN_BYTES: usize = 64 << 20;
const MAX_THREAD_BYTES: usize = 16 << 20;
/// A thread's stack may lack its guard page, so only this much is read without the kernel's help.
const MAX_TRUSTED_BYTES: usize = 256 << 10;

/// `floor <= known <= trusted <= end`, and all are 0 until the stack is located.
pub struct MachineStack {
    /// Nothing below is on the stack.
    floor: Cell<usize>,
    /// Everything from here on is.
    known: Cell<usize>,
    /// From here on, it can be read wherever a frame has been.
    trusted: Cell<usize>,
    end: Cell<usize>,
    /// From here on, the kernel has said that it can be read.
    probed: Cell<usize>,
}

impl MachineStack {
    pub const fn new() -> Self {
        Self {
            floor: Cell::new(0),
            known: Cell::new(0),
            trusted: Cell::new(0),
            end: Cell::new(0),
            probed: Cell::new(0),
        }
    }

    /// Finds the stack's end, once: a fork changes which thread is the main one, but not its stack.
    pub fn locate(&self) {
        if self.end.get() != 0 {
            return;
        }
        let is_main = os::tid() as u32 == std::process::id();
        // SAFETY: these calls touch no memory.
        let (main_end, thread_end) = unsafe {
            (
                libc::getauxval(libc::AT_RANDOM) as usize,
                libc::pthread_self() as usize,
            )
        };
        let (end, bytes) = if is_main {
            (
                main_end,
                MAX_MAIN_BYTES.min(crate::sys::process::stack_limit()),
            )
        } else {
            (thread_end, MAX_THREAD_BYTES)
        };
        let floor = end.saturating_sub(bytes);
        let known = if is_main { floor } else { end };
        self.floor.set(floor);
        self.known.set(known);
        self.trusted.set(known);
        self.probed.set(end);
        self.end.set(end);
    }

    pub fn end(&self) -> usize {
        self.end.get()
    }

    /// Each page that is new to it costs a system call.
    pub fn contains(&self, address: usize) -> bool {
        if !(self.floor.get()..self.end.get()).contains(&address) {
            return false;
        }
        if address < self.known.get() {
            let first = address & !(PAGE - 1);
            if let Some(hole) = first_unreadable_page(first, self.known.get()) {
                self.floor.set(hole + PAGE);
                return false;
            }
            self.known.set(first);
            self.trusted
                .set(first.max(self.end.get().saturating_sub(MAX_TRUSTED_BYTES)));
        }
        true
    }

    /// A part of the stack that can be read. If `address` is on the stack, it reaches down to that,
    /// as far as the stack is trusted.
    #[inline]
    pub fn readable_around(&self, address: usize) -> std::ops::Range<usize> {
        if address < self.probed.get() && self.contains(address) {
            let first = (address & !(PAGE - 1)).max(self.trusted.get());
            if first < self.probed.get()
                && first_unreadable_page(first, self.probed.get()).is_none()
            {
                self.probed.set(first);
            }
        }
        self.probed.get()..self.end.get()
    }

    pub fn are_on_one_stack(&self, first: usize, second: usize) -> bool {
        first.abs_diff(second) <= NEAR || self.contains(first) && self.contains(second)
    }

    /// The four bytes at an `address` in some call's frame, if it takes no system call to read them.
    /// `here` is an address in the running code's.
    #[inline(always)]
    pub fn peek(&self, address: usize, here: usize) -> Option<u32> {
        let is_mapped =
            address ^ here < PAGE || (self.trusted.get()..self.end.get()).contains(&address);
        // SAFETY: the word is aligned and mapped. The program owns it, so the read is volatile.
        (is_mapped && address.is_multiple_of(4))
            .then(|| unsafe { std::ptr::with_exposed_provenance::<u32>(address).read_volatile() })
    }
}

/// The first page from `start` up to `end` that cannot be read.
pub fn first_unreadable_page(start: usize, end: usize) -> Option<usize> {
    (start & !(PAGE - 1)..end)
        .step_by(PAGE)
        .find(|&page| os::compare_memory(page, 0).is_none())
}
