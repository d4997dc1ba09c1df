//! Matches the brackets in a demangled name.

/// The length of the bracketed group that `text` starts with; all of it if the group never closes.
pub(crate) fn group_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let open = bytes[0];
    let close = match open {
        b'(' => b')',
        b'<' => b'>',
        b'[' => b']',
        _ => b'}',
    };
    let mut depth = 0usize;
    for (at, &byte) in bytes.iter().enumerate() {
        if byte == open {
            depth += 1;
        } else if byte == close && !bytes[..=at].ends_with(b"->") {
            depth -= 1;
            if depth == 0 {
                return at + 1;
            }
        }
    }
    text.len()
}
