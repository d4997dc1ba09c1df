//! What the API calls. It goes to this copy's `observer`, or to that of the copy that leads.

use crate::allocations::Rate;
use crate::allocations::observer::{self, NOTHING};
use crate::link;

/// The functions of `observer`, for other copies of the recorder. Like [`link::Table`], it must stay as it is.
#[repr(C)]
#[allow(
    missing_docs,
    reason = "each is described under its name in `observer`"
)]
pub struct AllocationTable {
    pub enter: extern "C" fn() -> bool,
    pub leave: extern "C" fn(usize) -> bool,
    pub sample: extern "C" fn(usize),
    pub class_named: unsafe extern "C" fn(*const u8, usize) -> u32,
    pub set_class: extern "C" fn(u32) -> u32,
    pub switch_all: extern "C" fn(bool),
    pub switch_class: extern "C" fn(u32, bool),
    pub set_rate: extern "C" fn(u64),
}

impl AllocationTable {
    /// This copy's own.
    pub const OWN: Self = Self {
        enter: observer::enter,
        leave: observer::leave,
        sample: observer::sample,
        class_named: observer::class_named,
        set_class: observer::set_class,
        switch_all: observer::switch_all,
        switch_class: observer::switch_class,
        set_rate: observer::set_rate,
    };

    /// Counts an allocation of the caller of the function that this is inlined in.
    #[inline(always)]
    pub fn report(&self, bytes: usize) {
        if (self.enter)() && (self.leave)(bytes) {
            (self.sample)(bytes);
            // A tail call would give up the frame.
            std::hint::black_box(());
        }
    }
}

#[inline(always)]
fn leader() -> Option<&'static AllocationTable> {
    link::leader().map(|leader| leader.allocations)
}

#[inline(always)]
fn table() -> &'static AllocationTable {
    leader().unwrap_or(&AllocationTable::OWN)
}

#[inline(always)]
pub fn observe(bytes: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let leader = leader();
    let is_outermost = match leader {
        Some(leader) => (leader.enter)(),
        None => observer::enter(),
    };
    let block = allocate();
    let bytes = if block.is_null() { NOTHING } else { bytes };
    match leader {
        _ if !is_outermost => {}
        Some(leader) if (leader.leave)(bytes) => (leader.sample)(bytes),
        None if observer::leave(bytes) => observer::sample(bytes),
        _ => {}
    }
    block
}

/// Runs `work` as the recorder's own, whose allocations are not the program's.
pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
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

#[inline(never)]
pub fn report(bytes: usize) {
    table().report(bytes);
}

pub fn class_named(name: &str) -> u32 {
    // SAFETY: they are the parts of a slice.
    unsafe { (table().class_named)(name.as_ptr(), name.len()) }
}

#[inline]
pub fn set_class(class: u32) -> u32 {
    (table().set_class)(class)
}

pub fn switch_all(is_on: bool) {
    (table().switch_all)(is_on);
}

pub fn switch_class(class: u32, is_on: bool) {
    (table().switch_class)(class, is_on);
}

pub fn set_rate(rate: Rate) {
    (table().set_rate)(rate.mean_bytes());
}
