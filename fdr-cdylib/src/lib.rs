//! Internal: lets the `fdr` command carry the shared library that cargo has built for a dependency.
//!
//! Stable cargo builds a dependency's cdylib before the dependent, but does not say where it is, and
//! puts a hash in its name. It lies beside the rlib, whose path is on the compiler's command line.
//! Unlike a second cargo run from a build script, this follows the outer build's target, sources
//! and lock file.

#![forbid(unsafe_code)]

use std::path::PathBuf;

use proc_macro::TokenStream;
use quote::quote;

/// The bytes of the named dependency's cdylib.
#[proc_macro]
pub fn include_cdylib(dependency: TokenStream) -> TokenStream {
    let prefix = format!("{dependency}=");
    let rlib =
        std::env::args().find_map(|argument| Some(PathBuf::from(argument.strip_prefix(&prefix)?)));
    // A run that only checks or documents has no rlib, and makes no program.
    let Some(rlib) = rlib.filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "rlib")
    }) else {
        return quote!(&[]).into();
    };
    let library = rlib.with_extension("so");
    let library = library.to_string_lossy();
    quote!(::core::include_bytes!(#library)).into()
}
