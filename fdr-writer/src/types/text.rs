//! Static text in a form that two copies of the recorder agree on, whatever compiled them.

/// A `&'static str` with a fixed layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Text {
    start: *const u8,
    bytes: usize,
}

// SAFETY: it is a `&'static str` in two parts, and the bytes never change.
unsafe impl Sync for Text {}
// SAFETY: the bytes are static and never change.
unsafe impl Send for Text {}

impl Text {
    /// Wraps `text`.
    #[inline(always)]
    pub const fn new(text: &'static str) -> Self {
        Self {
            start: text.as_ptr(),
            bytes: text.len(),
        }
    }

    /// The text that was wrapped.
    pub fn get(self) -> &'static str {
        // SAFETY: both parts come from one `&'static str`.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(self.start, self.bytes)) }
    }
}
