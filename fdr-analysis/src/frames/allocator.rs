//! Tells the allocator's own frames from those of the code that allocates.

use super::Line;

const C_FUNCTIONS: [&str; 9] = [
    "aligned_alloc",
    "calloc",
    "malloc",
    "memalign",
    "posix_memalign",
    "pvalloc",
    "realloc",
    "reallocarray",
    "valloc",
];
const PREFIXES: [&str; 11] = [
    "operator new",
    "__rust_alloc",
    "__rust_realloc",
    "__rustc::__rust_alloc",
    "__rustc::__rust_realloc",
    "alloc::alloc::",
    "<alloc::alloc::Global",
    "alloc::raw_vec::",
    "<alloc::raw_vec::",
    "alloc::boxed::box_new",
    "std::__1::__libcpp_allocate",
];

/// Whether a function does nothing but get memory for its caller.
///
/// With line tables alone an inlined function's name has no path, and its file has to tell.
pub(crate) fn is_allocator(name: &str, line: Option<&Line>) -> bool {
    let file = line.map_or("", |line| &line.file);
    let in_rust = file
        .split_once("library/alloc/src/")
        .map_or("", |(_, file)| file);
    // A boxed closure is called through a trait, and its name may hold that of any function.
    let is_box = name
        .trim_start_matches('<')
        .starts_with("alloc::boxed::Box<")
        && !name.contains(" as ");
    let class = name.split('<').next().unwrap_or_default();
    let is_cpp_allocator = (class.starts_with("std::") || class.starts_with("__gnu_cxx::"))
        && (class.ends_with("allocator") || class.ends_with("allocator_traits"));
    C_FUNCTIONS.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.contains("::GlobalAlloc>::")
        || is_box && name.contains(">::new")
        || is_cpp_allocator && (name.contains(">::allocate(") || name.ends_with(">::allocate"))
        || in_rust == "alloc.rs"
        || in_rust.starts_with("raw_vec")
        || in_rust == "boxed.rs" && (name.starts_with("new") || name.starts_with("box_new"))
}

#[cfg(test)]
mod tests {
    use super::is_allocator;

    #[test]
    fn functions_that_run_the_programs_own_code_are_not_the_allocator() {
        for name in [
            "alloc::boxed::Box<T>::new",
            "std::allocator_traits<std::allocator<int>>::allocate(unsigned long)",
        ] {
            assert!(is_allocator(name, None), "{name}");
        }
        for name in [
            "<alloc::boxed::Box<<app::Pool>::new::{closure#0}> as core::ops::FnOnce<()>>::call_once",
            "std::allocator_traits<std::allocator<Node>>::construct(Node*)",
            "std::_Function_handler<void (), Pool<std::allocator<int>>::allocate()::'lambda'()>::_M_invoke()",
            "malloc_trim_later",
        ] {
            assert!(!is_allocator(name, None), "{name}");
        }
    }
}
