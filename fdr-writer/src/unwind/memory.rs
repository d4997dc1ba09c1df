//! Reads a stack whose pointers may be nonsense.

use std::ops::Range;

use fdr_ring::os;
use fdr_unwind::Memory;

/// Memory has one protection over at least this many bytes.
const PAGE: usize = 4096;

pub struct LiveStack {
    /// Known to be mapped. The kernel is asked about all else.
    stack: Range<usize>,
    /// The last page that the kernel has found readable.
    page: Option<usize>,
}

impl LiveStack {
    /// `stack` must be readable.
    pub fn new(stack: Range<usize>) -> Self {
        Self {
            stack: stack.start..stack.end & !(size_of::<usize>() - 1),
            page: None,
        }
    }

    #[cold]
    fn ask(&mut self, page: usize) -> bool {
        if self.page != Some(page) {
            self.page = os::compare_memory(page, 0).map(|_| page);
        }
        self.page.is_some()
    }
}

impl Memory for LiveStack {
    #[inline(always)]
    fn read(&mut self, address: usize) -> Option<usize> {
        let is_readable = address.is_multiple_of(size_of::<usize>())
            && (self.stack.contains(&address) || self.ask(address & !(PAGE - 1)));
        // SAFETY: the word is aligned and mapped. The program owns it, so the read is volatile.
        is_readable
            .then(|| unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() })
    }
}
