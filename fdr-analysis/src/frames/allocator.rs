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
    let is_box = name
        .trim_start_matches('<')
        .starts_with("alloc::boxed::Box<");
    let is_cpp_allocator = ["std::", "__gnu_cxx::"]
        .iter()
        .any(|scope| name.starts_with(scope))
        && name.contains("allocator");
    C_FUNCTIONS.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.contains("::GlobalAlloc>::")
        || is_box && name.contains(">::new")
        || is_cpp_allocator && name.contains(">::allocate(")
        || in_rust == "alloc.rs"
        || in_rust.starts_with("raw_vec")
        || in_rust == "boxed.rs" && (name.starts_with("new") || name.starts_with("box_new"))
}
