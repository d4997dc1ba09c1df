//! A wrapped function, and one call of it.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;

use fdr_ring::{Caller, LibcCall, OpenWait};

use crate::state::recorder::Recorder;

/// What runs around a function of the C library. `wrappers!` makes these.
#[repr(C)]
pub struct Wrapper {
    /// The address of the real function. It is set before anything leads to `entry`.
    pub real: AtomicUsize,
    pub name: &'static CStr,
    pub function: LibcCall,
    /// Both halves are async-signal-safe, never panic, and leave `errno` alone. Off a side stack they hold nothing that
    /// has to be dropped: a frame with a landing pad aborts a cancellation that comes between two of its calls.
    pub before: fn(&mut Call) -> Next,
    pub after: fn(&mut Call),
    /// What takes the real function's place.
    pub entry: unsafe extern "C" fn(),
}

/// What the trampoline does after [`Wrapper::before`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Next {
    /// It calls the real function, and then [`Wrapper::after`].
    Call = 0,
    /// It jumps to the real function, with the stack as the caller left it.
    Jump = 1,
    /// It returns [`Call::result`].
    Return = 2,
}

/// A call of a wrapped function. This is the trampoline's stack frame.
#[repr(C)]
pub struct Call {
    /// The seventh argument, which only `syscall` has. x86-64 passes it at the top of the stack.
    pub(super) seventh: MaybeUninit<usize>,
    /// The registers that may hold arguments. One of type `int` has garbage in its upper half.
    pub args: [usize; 6],
    pub result: usize,
    pub(super) wrapper: &'static Wrapper,
    /// The wait, to be filled in before [`Self::begin`].
    pub wait: OpenWait,
    /// For one half of a wrapper to tell the other.
    pub scratch: [u64; 2],
    /// The recording in which the wait has begun, and the ticks from which it is long.
    pub(super) timed_in: Option<(&'static Recorder, u64)>,
    /// The wait that a signal handler has interrupted with this one. It is set only if `is_nested`.
    pub(super) outer: MaybeUninit<OpenWait>,
    pub(super) is_nested: bool,
    /// Whether the thread is in the table of waiters for this call.
    pub(super) is_announced: bool,
}

impl Call {
    /// The function that it is recorded as.
    #[inline(always)]
    pub fn function(&self) -> LibcCall {
        self.wait.call
    }

    /// The return address.
    #[inline(always)]
    pub fn caller(&self) -> usize {
        self.wait.caller.pc as usize
    }

    /// Passes on an argument from the stack. For any other function than `syscall`, the stack may end before it.
    #[inline(always)]
    pub fn keep_seventh(&mut self) {
        if cfg!(target_arch = "x86_64") {
            let place = std::ptr::with_exposed_provenance(self.wait.caller.sp as usize);
            // SAFETY: `syscall` reads this word itself, whatever it is given.
            self.seventh = unsafe { std::ptr::read(place) };
        }
    }

    /// The result of a function that returns an `int`.
    #[inline(always)]
    pub fn code(&self) -> i32 {
        self.result as i32
    }
}

/// Completes a frame, and runs the first half of its wrapper.
///
/// # Safety
/// `call` must be writable, with its arguments and its wrapper set.
pub(super) unsafe extern "C-unwind" fn before(call: *mut Call, pc: u64, sp: u64, fp: u64) -> Next {
    // SAFETY: these are all the other fields that have to hold a value.
    let call = unsafe {
        let wait = OpenWait::new((*call).wrapper.function, 0, Caller { pc, sp, fp });
        (&raw mut (*call).result).write(0);
        (&raw mut (*call).wait).write(wait);
        (&raw mut (*call).scratch).write([0; _]);
        (&raw mut (*call).timed_in).write(None);
        (&raw mut (*call).is_nested).write(false);
        (&raw mut (*call).is_announced).write(false);
        &mut *call
    };
    (call.wrapper.before)(call)
}

pub(super) extern "C-unwind" fn after(call: &mut Call) {
    (call.wrapper.after)(call);
}

/// The second half of a wrapper whose first never asks for one.
pub fn nothing(_: &mut Call) {}
