//! Tells the program's own functions from those of standard libraries and wrappers around locks.

use std::path::Path;

const LIBRARIES: &[&str] = &[
    "libc.",
    "libc-",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "ld-",
    "libfdr",
    "memfd:fdr-runtime",
    "libstd-",
    "linux-vdso",
    "[vdso]",
];
const PREFIXES: &[&str] = &[
    "std::",
    "core::",
    "alloc::",
    "__gnu_cxx::",
    "__gthread",
    "__libc_",
    "__pthread",
    "__rust",
    "__clone",
    "pthread_",
    "parking_lot",
    "lock_api::",
    "crossbeam",
    "rayon::",
    "rayon_core::",
    "fdr_writer::",
    "fdr_runtime::",
    "absl::synchronization_internal",
];
const ENTRY_POINTS: &[&str] = &[
    "_start",
    "start_thread",
    "clone",
    "clone3",
    "thread_start",
    "execute_native_thread_routine",
    "syscall",
];
/// Classes whose methods only wrap a lock or a condition variable, by the ends of their names.
const WRAPPERS: &[&str] = &[
    "Mutex",
    "MutexLock",
    "MutexGuard",
    "LockGuard",
    "ScopedLock",
    "CondVar",
    "Condvar",
    "ConditionVariable",
];
const FOLDERS: &[&str] = &[
    "/rustc/",
    "/rustlib/src/",
    "/include/c++/",
    "/bits/",
    "/parking_lot",
    "/lock_api-",
    "/crossbeam-",
    "/rayon-core-",
    "/rayon-1.",
];

pub(super) fn is_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    LIBRARIES.iter().any(|start| name.starts_with(start))
}

/// `name` is `full` without parameters and template arguments.
pub(super) fn is_function(name: &str, full: &str) -> bool {
    let class = name.rsplit("::").nth(1).unwrap_or_default();
    // Such as `<F as core::ops::FnOnce>::call_once`.
    let is_blanket = name.matches("::").count() == 1
        && [" as core::", " as std::"]
            .iter()
            .any(|it| full.contains(it));
    let name = name.trim_start_matches(['&', '*']);
    is_blanket
        || PREFIXES.iter().any(|start| name.starts_with(start))
        || ENTRY_POINTS.contains(&name)
        || WRAPPERS.iter().any(|end| class.ends_with(end))
}

/// Whether it is plumbing that says more than its libc call, which is a `poll` or a `read` of some pipe.
pub(super) fn awaits_child(name: &str) -> bool {
    let method = name.strip_prefix("std::process::");
    matches!(method, Some("Command::output" | "Child::wait_with_output"))
}

/// Whether it is of a crate that calls `sched_yield` for a while before it waits on a futex.
pub(super) fn yields_first(name: &str, file: &str) -> bool {
    let crates = ["rayon", "parking_lot", "crossbeam", "mpmc"];
    crates
        .iter()
        .any(|it| name.contains(it) || is_file(file) && file.contains(it))
}

pub(super) fn is_file(file: &str) -> bool {
    FOLDERS.iter().any(|folder| file.contains(folder))
}

/// Whether a function, or its file, says that a futex is a lock. `None` if neither tells.
pub(super) fn is_lock(name: &str, file: &str) -> Option<bool> {
    let file = Vec::from_iter(file.rsplit('/').take(2)).join("/");
    let text = format!("{name} {file}").to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    if has(&["condvar", "cond_", "condition"]) {
        return Some(false);
    }
    let says_lock = words.any(|word| ["lock", "unlock"].contains(&&*word.to_lowercase()));
    (says_lock || has(&["mutex", "rwlock"])).then_some(true)
}

/// The function that a closure or a lambda is written in.
pub(super) fn without_closure(name: &str) -> &str {
    let marks = ["::{", "::$_", "::'lambda"].iter();
    let end = marks.filter_map(|mark| name.find(mark)).min();
    &name[..end.unwrap_or(name.len())]
}

/// Whether it is a lambda of C++.
pub(super) fn is_lambda(name: &str) -> bool {
    ["::{lambda", "::$_", "::'lambda", "::{unnamed"]
        .iter()
        .any(|mark| name.contains(mark))
}

/// Whether it only stands for an address, as `libz.so.1+0x627b` does.
pub(super) fn is_nameless(name: &str) -> bool {
    name.starts_with("0x") || name.contains("+0x")
}

/// `Table::rehash` for `db::Table::rehash`, and `parse` for `app::parse`.
pub(super) fn without_namespaces(name: &str) -> &str {
    let Some((outer, function)) = name.rsplit_once("::") else {
        return name;
    };
    let class = outer.rsplit("::").next().unwrap_or(outer);
    if class.starts_with(char::is_uppercase) || function.starts_with("operator") {
        &name[outer.len() - class.len()..]
    } else {
        function
    }
}

/// The name by which programs call a function of the C library, such as `memset` for `__memset_avx2_erms`.
pub(super) fn public_name(name: &str) -> Option<&str> {
    let name = name.strip_prefix("__GI_").unwrap_or(name);
    let name = name.strip_prefix("__libc_").unwrap_or(name);
    let name = match name.strip_prefix("__") {
        Some(rest) if rest.starts_with("mem") || rest.starts_with("str") => {
            rest.split('_').next()?
        }
        // glibc's `qsort` jumps to it, and leaves no frame.
        _ if name.trim_start_matches('_') == "qsort_r" => "qsort",
        _ => name,
    };
    let is_public = !name.starts_with('_') && !name.contains(['+', ':']);
    // Reading the clock is how a loop waits, and not its work.
    (is_public && !name.contains("gettime")).then_some(name)
}

#[test]
fn functions_of_libc_have_the_names_that_programs_call() {
    let names = [
        "__GI___qsort_r",
        "qsort_r",
        "__memset_avx2_erms",
        "_int_malloc",
    ];
    let expected = [Some("qsort"), Some("qsort"), Some("memset"), None];
    assert_eq!(names.map(public_name), expected);
}
