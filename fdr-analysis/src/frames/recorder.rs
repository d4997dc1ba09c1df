//! Tells the recorder's own work from the program's.

const CRATES: &[&str] = &[
    "fdr_writer::",
    "fdr_runtime::",
    "fdr_ring::",
    "fdr_unwind::",
    "fdr_supervisor::",
];
/// Code that works on its caller's memory.
const HELPERS: &[&str] = &[
    "core::", "std::", "alloc::", "__mem", "memcpy", "memmove", "memset",
];

/// Whether a stack, innermost first, is at work for the recorder. What that only passes on, such as a `read` or
/// a `malloc`, is the program's.
pub(crate) fn is_recorder<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> bool {
    let verdict = |name: S| {
        let name = name.as_ref().trim_start_matches(['<', '&', '*']);
        let is_of = |starts: &[&str]| starts.iter().any(|it| name.starts_with(it));
        let is_helper = is_of(HELPERS) || name.contains(" as core::") && !is_of(CRATES);
        (!is_helper).then(|| is_of(CRATES))
    };
    names.into_iter().find_map(verdict) == Some(true)
}
