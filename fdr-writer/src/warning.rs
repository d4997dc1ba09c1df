//! Warnings from inside the program.

use std::io::{self, IoSlice, Write};

use crate::abi::{self, Table};
use crate::state::connection;

/// Tells the user: through the supervisor under `fdr record`, and otherwise on standard error. It allocates nothing.
pub fn warn(message: std::fmt::Arguments) {
    let mut text = io::Cursor::new([0; 1024]);
    let _ = text.write_fmt(message);
    let text = text.get_ref()[..text.position() as usize]
        .utf8_chunks()
        .next();
    deliver(text.map_or("", |chunk| chunk.valid()));
}

/// Like [`warn`], for a finished text.
pub fn deliver(message: &str) {
    match (
        abi::primary().and_then(Table::warn_function),
        connection::head(),
    ) {
        // SAFETY: the pointer and the length come from one slice.
        (Some(warn), _) => unsafe { warn(message.as_ptr(), message.len()) },
        (None, Some(head)) => head.post(message),
        (None, None) => {
            let line = ["warning: fdr: ", message, "\n"].map(|part| IoSlice::new(part.as_bytes()));
            // Unlike `eprintln!`, this does not panic when standard error is closed.
            let _ = io::stderr().write_vectored(&line);
        }
    }
}
