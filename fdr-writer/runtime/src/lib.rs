//! The recorder as a library that `fdr record` preloads, or that a C or C++ program links.

#![cfg(target_os = "linux")]

mod startup;
