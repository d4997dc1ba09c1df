//! Mappings and their protection.
//!
//! These are bare system calls: a program may have replaced libc's functions with ones that are not ready yet.

use std::ops::Range;

use libc::{PROT_EXEC, PROT_READ, c_int};
use rustix::mm::{self, MapFlags, ProtFlags};

pub use fdr_writer::internal::protection::{Writable, pages, protect};

pub fn page_size() -> usize {
    // SAFETY: getauxval only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

fn map_with(hint: usize, bytes: usize, flags: MapFlags) -> Option<usize> {
    let (access, flags) = (
        ProtFlags::READ | ProtFlags::WRITE,
        MapFlags::PRIVATE | flags,
    );
    // SAFETY: without MAP_FIXED, nothing is replaced.
    let start = unsafe { mm::mmap_anonymous(hint as *mut _, bytes, access, flags) };
    start.ok().map(|start| start as usize)
}

/// New zeroed memory.
pub fn map(bytes: usize) -> Option<usize> {
    map_with(0, bytes, MapFlags::empty())
}

/// New zeroed memory of which every byte is within `reach` of all of `module`.
pub fn map_near(module: &Range<usize>, bytes: usize, reach: usize) -> Option<Range<usize>> {
    let (module, bytes) = (pages(module.clone()), bytes.next_multiple_of(page_size()));
    let slack = reach.checked_sub(module.len() + bytes)? & !(page_size() - 1);
    // Gaps are tried at distances that grow by a quarter.
    let distances = || {
        let next =
            |&distance: &usize| Some((distance + distance / 4 + 1).next_multiple_of(page_size()));
        std::iter::successors(Some(0), next).take_while(move |&distance| distance <= slack)
    };
    // A null pointer must go on faulting, and above an executable its heap grows: there, the farther the better.
    let below = distances()
        .filter_map(|distance| module.start.checked_sub(distance + bytes))
        .filter(|&at| at >= 1 << 20);
    let above = distances().map(|distance| module.end + slack - distance);
    below.chain(above).find_map(|wanted| {
        let got = map_with(wanted, bytes, MapFlags::FIXED_NOREPLACE)?;
        if got != wanted {
            // SAFETY: Linux before 4.17 took the address for a hint. Nothing knows of the mapping.
            unsafe { unmap(got, bytes) };
        }
        (got == wanted).then_some(got..got + bytes)
    })
}

/// # Safety
/// Nothing may use the memory again.
pub unsafe fn unmap(start: usize, bytes: usize) {
    // SAFETY: the memory is not used again.
    let _ = unsafe { mm::munmap(start as *mut _, bytes) };
}

/// The protection of code.
pub const CODE: c_int = PROT_READ | PROT_EXEC;
