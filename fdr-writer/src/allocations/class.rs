//! The names that a program gives to its allocations.

use std::marker::PhantomData;

use crate::backend::allocations as backend;

/// A name for the allocations that a thread makes within a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(u32);

impl Class {
    /// The class of allocations outside every scope.
    pub const NONE: Self = Self(0);

    /// The class of this name. It searches the process's classes, so keep the result for a hot path.
    ///
    /// A name is cut to 256 bytes. There is room for 4,095; later ones are [`Self::NONE`], with a warning.
    pub fn named(name: &str) -> Self {
        Self(backend::class_named(name))
    }

    /// Gives this thread's allocations this class, until the scope is dropped. The innermost scope counts.
    #[inline]
    pub fn enter(self) -> ClassScope {
        ClassScope {
            outer: backend::set_class(self.0),
            on_this_thread: PhantomData,
        }
    }

    /// Samples the allocations of this class, whatever holds for the others.
    pub fn enable(self) {
        backend::switch_class(self.0, true);
    }

    /// Stops sampling the allocations of this class, whatever holds for the others.
    pub fn disable(self) {
        backend::switch_class(self.0, false);
    }
}

/// Gives the thread its earlier class back when it is dropped. Do not hold it across an `.await`.
#[derive(Debug)]
#[must_use = "the class is left as soon as this is dropped"]
pub struct ClassScope {
    outer: u32,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for ClassScope {
    #[inline]
    fn drop(&mut self) {
        backend::set_class(self.outer);
    }
}
