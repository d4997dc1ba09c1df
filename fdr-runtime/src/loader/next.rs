//! Finds the functions that the interposers pass their calls on to.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::link_map;

/// The next definition of a symbol after this library's. It is looked up at its first use, so it costs nothing before.
pub struct Next<F> {
    name: &'static CStr,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    /// `F` must be a pointer to a function with the symbol's signature.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicUsize::new(0),
            signature: PhantomData,
        }
    }

    /// It is async-signal-safe from the first call on, and leaves `errno` and `dlerror` alone.
    #[inline]
    pub fn get(&self) -> Option<F> {
        self.get_by(link_map::find_next)
    }

    /// Like [`Self::get`], with another way to search.
    #[inline]
    pub fn get_by(&self, find: fn(&CStr) -> Option<usize>) -> Option<F> {
        let mut address = self.address.load(Relaxed);
        if address == 0 {
            address = find(self.name)?;
            self.address.store(address, Relaxed);
        }
        // SAFETY: `new` requires that `F` is a pointer to a function with the symbol's signature.
        Some(unsafe { mem::transmute_copy(&address) })
    }
}

/// Declares a static [`Next`] for each function of the C library.
macro_rules! next {
    ($($next:ident: $name:literal as $signature:ty;)*) => {$(
        // SAFETY: each signature is that of the C library's header.
        static $next: Next<$signature> = unsafe { Next::new($name) };
    )*};
}
pub(crate) use next;
