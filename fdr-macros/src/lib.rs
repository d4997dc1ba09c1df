//! Internal: the `#[trace]` attribute. Use it through `fdr-writer`, which documents it.

#![forbid(unsafe_code)]

mod expand;
mod options;

use proc_macro::TokenStream;

#[allow(missing_docs, reason = "documented where fdr-writer exports it")]
#[proc_macro_attribute]
pub fn trace(options: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    expand::trace(options.into(), item.clone())
        .unwrap_or_else(|error| {
            // Keeping the item spares the user an error at each of its uses.
            let mut tokens = error.into_compile_error();
            tokens.extend(item);
            tokens
        })
        .into()
}
