//! The event path's view of the ring's flags: which functions are off, and which have a rule.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use fdr_ring::flags::{FlagsHeader, HEADER_WORDS};
use fdr_ring::{Flags, FunctionFlags, Ring, Word};

static NO_HEADER: [Word; HEADER_WORDS] = [const { Word::new(0) }; _];

/// The header of the latest recording's flags. Most events need nothing else, so it has a pointer of its own.
pub static HEADER: AtomicPtr<[Word; HEADER_WORDS]> =
    AtomicPtr::new((&raw const NO_HEADER).cast_mut());
/// Null before the first recording. Tables are never freed: a thread may be about to use one.
pub static TABLE: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());

/// Assembly reads the first two fields.
#[repr(C)]
pub struct Table {
    start: *const Word,
    entries: usize,
    flags: Flags<'static>,
}

pub fn install(ring: &Ring<'static>) {
    if let Some(flags) = ring.flags()
        && let Some(FlagsHeader(header)) = flags.header()
    {
        let (start, entries) = (header.as_ptr(), flags.entries());
        TABLE.store(
            Box::into_raw(Box::new(Table {
                start,
                entries,
                flags,
            })),
            Release,
        );
        HEADER.store(ptr::from_ref(header).cast_mut(), Release);
    }
}

#[inline(always)]
fn header() -> FlagsHeader<'static> {
    // SAFETY: the pointer comes from a static reference.
    FlagsHeader(unsafe { &*HEADER.load(Acquire) })
}

#[inline(always)]
fn table() -> Option<Flags<'static>> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { TABLE.load(Acquire).as_ref() }.map(|table| table.flags)
}

/// Until something is switched off, this reads one word of the ring.
#[inline(always)]
pub fn is_off(id: u32) -> bool {
    !header().is_all_on() && table().is_some_and(|flags| flags.is_off(id))
}

/// Whether a call of so many ticks breaks no rule, whatever its function.
#[inline(always)]
pub fn is_safe(duration: u64) -> bool {
    duration <= header().safe_ticks()
}

/// Whether there is a rule for the function's calls.
pub fn has_rule(id: u32) -> bool {
    let own = table().and_then(|flags| flags.get(id));
    own.is_some_and(|it| it.rule().is_some() && !it.has(FunctionFlags::SPAN))
}

/// The index of the rule that a call of the function breaks or, with `is_span`, a span's lifetime.
#[inline(always)]
pub fn broken_rule(id: u32, is_span: bool, duration: u64) -> Option<usize> {
    let flags = table().filter(|_| !is_safe(duration))?;
    let own = flags
        .get(id)
        .filter(|it| it.has(FunctionFlags::SPAN) == is_span)?;
    own.rule().filter(|&rule| duration > flags.limit(rule))
}
