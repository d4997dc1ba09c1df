//! A module's code, as the process that has loaded it patches it.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU16, AtomicU32};

use fdr_patch::Memory;

use crate::arch;
use crate::loader::{Image, Segment};
use crate::memory::{CODE, Writable};

const PT_GNU_PROPERTY: u32 = 0x6474_e553;

/// A segment is writable from the first write to it until this is dropped. One that is never written stays shared.
pub struct Code {
    segments: Vec<(Segment, Option<Writable>)>,
    /// How many functions are about to be patched for the first time.
    new_count: usize,
    has_changed: bool,
}

impl Code {
    /// The module must stay loaded while this lives.
    pub fn of(image: &Image, new_count: usize) -> Self {
        let properties = (image.segments.iter()).find(|it| it.p_type == PT_GNU_PROPERTY);
        let properties = properties.and_then(|it| image.constant(it.p_vaddr, it.p_filesz));
        let added = arch::added_protection(properties.unwrap_or_default());
        let code = (image.segments_of(libc::PT_LOAD)).filter(|it| it.access & CODE == CODE);
        let segments = code.map(|it| {
            (
                Segment {
                    access: it.access | added,
                    ..it
                },
                None,
            )
        });
        Self {
            segments: segments.collect(),
            new_count,
            has_changed: false,
        }
    }

    #[inline]
    fn segment_with(&mut self, bytes: &Range<usize>) -> Option<&mut (Segment, Option<Writable>)> {
        (self.segments.iter_mut())
            .find(|(it, _)| it.bytes.start <= bytes.start && bytes.end <= it.bytes.end)
    }
}

fn range(address: u64, length: usize) -> Range<usize> {
    address as usize..(address as usize).saturating_add(length)
}

impl Memory for Code {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let is_code = self.segment_with(&range(address, into.len())).is_some();
        if is_code {
            // SAFETY: the bytes are in a readable segment of a loaded module.
            unsafe { (address as *const u8).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        }
        is_code
    }

    #[inline]
    fn write(&mut self, address: u64, new: &[u8]) -> io::Result<()> {
        let (bytes, new_count) = (range(address, new.len()), self.new_count);
        let (segment, writable) = self
            .segment_with(&bytes)
            .ok_or(io::ErrorKind::InvalidInput)?;
        if writable.is_none() {
            // SAFETY: the protection is the one that the loader gave.
            let pages =
                writable.insert(unsafe { Writable::new(segment.bytes.clone(), segment.access) }?);
            // With several functions to a page, nearly all pages will be written to.
            if new_count > segment.bytes.len() / 1024 {
                pages.prefault();
            }
        }
        // SAFETY: the bytes are writable. A switch is aligned and is stored at once; no thread is in the rest.
        unsafe {
            match *new {
                [a, b] if address.is_multiple_of(2) => AtomicU16::from_ptr(address as *mut _)
                    .store(u16::from_ne_bytes([a, b]), Release),
                [a, b, c, d] if address.is_multiple_of(4) => AtomicU32::from_ptr(address as *mut _)
                    .store(u32::from_ne_bytes([a, b, c, d]), Release),
                _ => (address as *mut u8).copy_from_nonoverlapping(new.as_ptr(), new.len()),
            }
        }
        arch::publish(&bytes);
        self.has_changed = true;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.has_changed) {
            arch::synchronize_cores();
        }
        Ok(())
    }
}
