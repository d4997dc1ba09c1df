//! The functions that allocate, and the wrapper of each.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fdr_writer::internal::allocations::{NOTHING, enter, leave, sample};

/// Every one of them takes at most three numbers or pointers, and returns one. `operator new` may throw.
type Allocate = unsafe extern "C-unwind" fn(usize, usize, usize) -> usize;

/// Where a function has its size, and how it tells of success.
#[derive(Clone, Copy)]
enum Shape {
    /// The argument of this index is the size.
    Size(usize),
    /// The size is this argument times the next.
    Product(usize),
    /// That of `posix_memalign`, which returns 0.
    Status,
    /// Like `Size`, in a function that the C library lacks.
    Extra(usize),
}

/// A function that allocates.
pub struct Function {
    pub name: &'static str,
    shape: Shape,
    pub wrapper: Allocate,
}

impl Function {
    /// Whether it is part of the C library. The others matter only where the allocator has its own:
    /// C++'s usual `operator new` calls `malloc`.
    pub fn is_standard(&self) -> bool {
        !matches!(self.shape, Shape::Extra(_))
    }
}

macro_rules! functions {
    ($($index:literal $name:literal $shape:expr,)*) => {
        [$(Function { name: $name, shape: $shape, wrapper: wrapper::<$index> }),*]
    };
}

pub const COUNT: usize = 19;
pub const MALLOC: usize = 0;

pub const FUNCTIONS: [Function; COUNT] = functions![
    0 "malloc" Shape::Size(0),
    1 "calloc" Shape::Product(0),
    2 "realloc" Shape::Size(1),
    3 "reallocarray" Shape::Product(1),
    4 "aligned_alloc" Shape::Size(1),
    5 "memalign" Shape::Size(1),
    6 "posix_memalign" Shape::Status,
    7 "valloc" Shape::Size(0),
    8 "pvalloc" Shape::Size(0),
    9 "mallocx" Shape::Extra(0),
    10 "rallocx" Shape::Extra(1),
    11 "_Znwm" Shape::Extra(0),
    12 "_Znam" Shape::Extra(0),
    13 "_ZnwmRKSt9nothrow_t" Shape::Extra(0),
    14 "_ZnamRKSt9nothrow_t" Shape::Extra(0),
    15 "_ZnwmSt11align_val_t" Shape::Extra(0),
    16 "_ZnamSt11align_val_t" Shape::Extra(0),
    17 "_ZnwmSt11align_val_tRKSt9nothrow_t" Shape::Extra(0),
    18 "_ZnamSt11align_val_tRKSt9nothrow_t" Shape::Extra(0),
];

/// Where each function really is, or 0. It is set before anything leads to its wrapper.
pub static REAL: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; _];

/// A module reads its import with no barrier, so a weakly ordered CPU may get here before it sees the address.
#[inline(always)]
fn real_address(index: usize) -> usize {
    loop {
        match REAL[index].load(Relaxed) {
            0 => std::hint::spin_loop(),
            address => return address,
        }
    }
}

/// Leaves the allocator if an exception does.
struct Thrown;

impl Drop for Thrown {
    fn drop(&mut self) {
        leave(NOTHING);
    }
}

unsafe extern "C-unwind" fn wrapper<const INDEX: usize>(a: usize, b: usize, c: usize) -> usize {
    // SAFETY: it is the function that the caller meant to call, which ignores the arguments that it lacks.
    let real = unsafe { std::mem::transmute::<usize, Allocate>(real_address(INDEX)) };
    if !enter() {
        // SAFETY: the arguments are the caller's own, for this very function.
        return unsafe { real(a, b, c) };
    }
    let thrown = Thrown;
    // SAFETY: the arguments are the caller's own, for this very function.
    let result = unsafe { real(a, b, c) };
    std::mem::forget(thrown);
    let arguments = [a, b, c];
    let (bytes, succeeded) = match const { FUNCTIONS[INDEX].shape } {
        Shape::Size(at) | Shape::Extra(at) => (arguments[at], result != 0),
        Shape::Product(at) => (arguments[at].wrapping_mul(arguments[at + 1]), result != 0),
        Shape::Status => (c, result as u32 == 0),
    };
    if leave(if succeeded { bytes } else { NOTHING }) {
        sample(bytes);
    }
    result
}
