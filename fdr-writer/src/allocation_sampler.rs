//! This copy's sampler of allocations.
//!
//! Every allocator's wrapper calls [`enter`] before its work and [`leave`] after it. Only a thread's
//! outermost one counts, so allocators may be stacked in any way, and the recorder hides its own
//! allocations by calling both in the same way.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use fdr_format::extension::SampleKind;
use fdr_ring::{Settings, os};

use crate::abi;
use crate::abi::allocations::AllocationTable;
use crate::state::class::Class;
use crate::sys::side_stack;
use crate::thread::{is_in_recorder, with_allocations};
use crate::types::Rate;
use crate::unwind::{self, Registers};
use crate::warning::warn;

/// Stands for the size if nothing was allocated. No allocation can be that large.
pub const NOTHING: usize = usize::MAX;

static MEAN_BYTES: AtomicU64 = AtomicU64::new(Rate::DEFAULT.mean_bytes());
/// Whether each class is sampled, also those that are yet to be named.
static IS_ON: [AtomicBool; Class::COUNT] = [const { AtomicBool::new(false) }; _];

#[inline(always)]
fn switch_of(class: Class) -> &'static AtomicBool {
    &IS_ON[usize::from(class.index()) % Class::COUNT]
}

#[inline(always)]
fn rate() -> Rate {
    Rate::bytes(MEAN_BYTES.load(Relaxed))
}

/// Whether this is the thread's outermost allocator. If so, [`leave`] must follow.
#[inline(always)]
pub extern "C" fn enter() -> bool {
    with_allocations(|thread| !thread.is_inside.replace(true))
}

/// Counts an allocation of `bytes`, or [`NOTHING`]. If it returns true, [`sample`] must follow.
#[inline(always)]
pub extern "C" fn leave(bytes: usize) -> bool {
    with_allocations(|thread| {
        let is_due = switch_of(thread.class.get()).load(Relaxed)
            && bytes != NOTHING
            && !thread.countdown.passes(bytes as u64, rate());
        thread.is_inside.set(is_due);
        is_due
    })
}

/// Records the sample that [`leave`] has asked for. The stack begins with the caller's caller, so this must not be a tail call.
#[cold]
#[inline(never)]
pub extern "C" fn sample(bytes: usize) {
    let (registers, bytes, rate) = (Registers::here(), bytes as u64, rate());
    // A scripted clock must not be disturbed, and the CPU's counter may be forbidden.
    let now = || {
        os::nanoseconds(libc::CLOCK_MONOTONIC)
            ^ ((&raw const registers).addr() as u64).rotate_left(32)
    };
    let entropy = if rate == Rate::ALL {
        0
    } else {
        os::keeping_errno(now)
    };
    let (weight, class) = with_allocations(|thread| {
        (
            thread.countdown.weigh(bytes, rate, entropy),
            thread.class.get(),
        )
    });
    if let Some(weight) = weight.filter(|_| !is_in_recorder()) {
        // The program has not asked for this here, and may be on a small stack.
        side_stack::run(|| {
            unwind::record_from(SampleKind::Allocation, weight, bytes, class, &registers, 2);
            Some(())
        });
    }
    with_allocations(|thread| thread.is_inside.set(false));
}

/// The class of a number that a program has given, if there is one.
fn known(class: u32) -> Option<Class> {
    let class = Class::from_index(class.try_into().ok()?);
    (class == Class::NONE || !class.name().is_empty()).then_some(class)
}

/// Sets this thread's class, and returns the one before. A number that is no class counts as none.
pub extern "C" fn set_class(class: u32) -> u32 {
    let class = known(class).unwrap_or(Class::NONE);
    with_allocations(|thread| thread.class.replace(class))
        .index()
        .into()
}

/// The class whose name is the `length` bytes at `name`.
///
/// # Safety
/// `name` must point to `length` readable bytes.
pub unsafe extern "C" fn class_named(name: *const u8, length: usize) -> u32 {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    // SAFETY: `name` points to `length` readable bytes.
    let name = unsafe { std::slice::from_raw_parts(name, length) };
    let find = || {
        let name = String::from_utf8_lossy(name);
        let class = Class::named(&name);
        if class == Class::NONE && !name.is_empty() && !HAS_WARNED.swap(true, Relaxed) {
            warn(format_args!(
                "there are too many classes; {name:?} and later ones count as no class"
            ));
        }
        class.index().into()
    };
    os::keeping_errno(|| unsampled(find))
}

/// Switches every class.
pub extern "C" fn switch_all(is_on: bool) {
    IS_ON.iter().for_each(|switch| switch.store(is_on, Relaxed));
}

/// Switches one class.
pub extern "C" fn switch_class(class: u32, is_on: bool) {
    if let Some(class) = known(class) {
        switch_of(class).store(is_on, Relaxed);
    }
}

/// Whether any class is switched on.
pub fn is_any_on() -> bool {
    IS_ON.iter().any(|switch| switch.load(Relaxed))
}

/// Sets the mean bytes between samples.
pub extern "C" fn set_rate(mean_bytes: u64) {
    MEAN_BYTES.store(mean_bytes, Relaxed);
}

/// Does what the flags of `fdr record` ask for.
pub(crate) fn apply(settings: &Settings) {
    let Some(mean_bytes) = settings.allocation_bytes else {
        return;
    };
    set_rate(mean_bytes);
    for name in &settings.allocation_classes {
        switch_of(unsampled(|| Class::named(name))).store(true, Relaxed);
    }
    if settings.allocation_classes.is_empty() {
        switch_all(true);
    }
}

impl AllocationTable {
    /// This copy's own.
    pub const OWN: Self = Self {
        enter,
        leave,
        sample,
        class_named,
        set_class,
        switch_all,
        switch_class,
        set_rate,
    };
}

/// The table of the process's recorder, which may be this copy.
#[inline(always)]
pub fn table() -> &'static AllocationTable {
    abi::primary().map_or(&AllocationTable::OWN, |primary| primary.allocations)
}

/// Runs `work` without sampling its allocations, which are the recorder's own.
pub fn unsampled<T>(work: impl FnOnce() -> T) -> T {
    struct Entered(&'static AllocationTable);

    impl Drop for Entered {
        fn drop(&mut self) {
            (self.0.leave)(NOTHING);
        }
    }

    let table = table();
    let _entered = (table.enter)().then(|| Entered(table));
    work()
}
