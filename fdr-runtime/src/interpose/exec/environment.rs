//! Finds this library in an environment's `LD_PRELOAD`, and takes it out.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Release;
use std::{ptr, slice};

use fdr_writer::internal::connection;

use super::StringArray;
use crate::loader::link_map;
use crate::memory;

unsafe extern "C" {
    pub static mut environ: StringArray;
}

const PREFIX: &[u8] = b"LD_PRELOAD=";
/// In words.
const SHORT: usize = 256;

/// The strings of a list. A null pointer is an empty list, as it is to the kernel.
///
/// # Safety
/// The list and its strings must be valid for `'a`.
pub unsafe fn entries<'a>(list: StringArray) -> impl Iterator<Item = &'a c_char> {
    // SAFETY: the walk stops at the null pointer that ends the list.
    (0..).map_while(move |index| unsafe { (!list.is_null()).then(|| (*list.add(index)).as_ref())? })
}

/// The index and value of each entry that begins with `prefix`.
///
/// # Safety
/// The list and its strings must be valid for `'a`.
pub unsafe fn values<'a>(
    list: StringArray,
    prefix: &[u8],
) -> impl Iterator<Item = (usize, &'a [u8])> {
    // SAFETY: each entry is a terminated string.
    unsafe {
        let candidates = entries(list)
            .enumerate()
            .filter(|&(_, &first)| first.to_ne_bytes() == [prefix[0]]);
        candidates.filter_map(move |(index, _)| {
            let value = CStr::from_ptr(*list.add(index))
                .to_bytes()
                .strip_prefix(prefix)?;
            Some((index, value))
        })
    }
}

/// An `LD_PRELOAD` that names this library.
pub struct Preload<'a> {
    pub library: &'static CStr,
    list: StringArray,
    index: usize,
    value: &'a [u8],
}

impl Preload<'_> {
    /// # Safety
    /// The list and its strings must outlive the result.
    pub unsafe fn find(list: StringArray) -> Option<Self> {
        // SAFETY: the list is valid. Of several entries, glibc's loader takes the last.
        let (index, value) = unsafe { values(list, PREFIX) }.last()?;
        let library = link_map::own()?.name();
        let found = Self {
            library,
            list,
            index,
            value,
        };
        let is_named = found.paths().any(|path| path == library.to_bytes());
        is_named.then_some(found)
    }

    fn paths(&self) -> impl Iterator<Item = &[u8]> {
        let paths = self.value.split(|byte| b": ".contains(byte));
        paths.filter(|path| !path.is_empty())
    }

    fn others(&self) -> impl Iterator<Item = &[u8]> {
        self.paths().filter(|&path| path != self.library.to_bytes())
    }

    /// Whether the new program would get nothing else from the list but to record its calls in our own ring.
    pub fn is_only_for_calls(&self) -> bool {
        // SAFETY: the list outlives `self`.
        let ring = unsafe { values(self.list, b"FDR_RING=") }.next();
        self.others().next().is_none()
            && ring.is_some_and(|(_, it)| connection::records_only_calls(it))
    }

    /// The entry without this library, and with its terminator. It is no longer than the present one.
    fn reduced(&self) -> impl Iterator<Item = u8> {
        let list = self.others().flat_map(|path| b":".iter().chain(path));
        PREFIX.iter().chain(list.skip(1)).copied().chain([0])
    }

    /// Changes the list itself, with one store. It allocates.
    ///
    /// # Safety
    /// The list must be writable.
    pub unsafe fn remove_in_place(&self) {
        let entry = self.reduced().collect::<Vec<_>>().leak();
        // SAFETY: the slot is in the list, and the new string is never freed.
        unsafe { AtomicPtr::from_ptr(self.list.add(self.index) as *mut *mut u8) }
            .store(entry.as_mut_ptr(), Release);
    }

    /// The number of entries, and the words for this one's text.
    fn sizes(&self) -> (usize, usize) {
        // SAFETY: the list outlives `self`.
        let count = unsafe { entries(self.list) }.count();
        (
            count,
            (PREFIX.len() + self.value.len() + 1).div_ceil(size_of::<usize>()),
        )
    }

    /// Whether [`Self::without`] needs so little of the stack that a signal stack will do.
    pub fn is_short(&self) -> bool {
        let (count, text_words) = self.sizes();
        count + 1 + text_words <= SHORT
    }

    /// Calls `start` with a copy of the list that does not name this library.
    pub fn without(&self, start: &dyn Fn(StringArray) -> c_int) -> c_int {
        let (count, text_words) = self.sizes();

        let mut fill = |room: &mut [Word]| {
            let (list, text) = room.split_at_mut(count + 1);
            let text = text.as_mut_ptr().cast::<u8>();
            // SAFETY: `text` has room for the present entry, and the old list has `count` entries.
            let kept = unsafe {
                (self.reduced().enumerate()).for_each(|(at, byte)| text.add(at).write(byte));
                (0..count).filter_map(|index| match index == self.index {
                    true => self.others().next().map(|_| text.cast_const().cast()),
                    false => Some(*self.list.add(index)),
                })
            };
            for (slot, entry) in list.iter_mut().zip(kept.chain([ptr::null()])) {
                slot.write(entry);
            }
            start(list.as_ptr().cast())
        };
        with_room(count + 1 + text_words, &mut fill).unwrap_or_else(|| start(self.list))
    }
}

type Word = MaybeUninit<*const c_char>;
type Fill<'a> = &'a mut dyn FnMut(&mut [Word]) -> c_int;

/// The stack comes first: what the child of a `vfork` has mapped stays behind in its parent.
fn with_room(words: usize, fill: Fill) -> Option<c_int> {
    #[inline(never)]
    fn on_stack<const WORDS: usize>(fill: Fill) -> c_int {
        fill(&mut [Word::uninit(); WORDS])
    }
    Some(match words {
        ..=96 => on_stack::<96>(fill),
        97..=SHORT => on_stack::<SHORT>(fill),
        257..=512 => on_stack::<512>(fill),
        513..=2048 => on_stack::<2048>(fill),
        _ => {
            let bytes = words * size_of::<Word>();
            let start = memory::map(bytes)?;
            // SAFETY: the mapping is new, has room for the words, and is not used after `fill`.
            unsafe {
                let result = fill(slice::from_raw_parts_mut(start as *mut Word, words));
                memory::unmap(start, bytes);
                result
            }
        }
    })
}
