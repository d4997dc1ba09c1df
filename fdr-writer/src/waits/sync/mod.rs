//! The wrappers of locks, condition variables, semaphores, barriers, futexes and joins.

mod mappings;
mod object;

mod futex;
mod join;
mod locks;
mod once;
mod signals;

cfg_if::cfg_if! {
    if #[cfg(target_arch = "x86_64")] {
        mod x86_64;
        pub use x86_64::shortcut;
    } else {
        /// Only x86-64 has machine code for uncontended locks.
        pub fn shortcut(_: &super::library::Library, _: &super::call::Wrapper) -> Option<usize> {
            None
        }
    }
}

pub use futex::FUTEXES;
pub use join::JOINS;
pub use locks::LOCKS;
pub use once::ONCE;
pub use signals::SIGNALS;
