//! What all elements of the list `traceEvents` share.

use std::io::{self, Write};

use crate::text::Text;

/// An element of the list, up to its time.
pub(super) fn element_start<'a>(
    name: &str,
    phase: &str,
    (pid, tid): (u32, u32),
    out: &'a mut Vec<u8>,
) -> &'a mut Vec<u8> {
    out.text(",\n{\"name\":")
        .json_string(name)
        .text(",\"ph\":\"")
        .text(phase);
    out.text("\",\"pid\":")
        .number(pid)
        .text(",\"tid\":")
        .number(tid)
        .text(",\"ts\":")
}

/// Appends a time as microseconds with three decimals.
#[inline]
pub(super) fn microseconds(nanoseconds: u64, out: &mut Vec<u8>) -> &mut Vec<u8> {
    let digit = |unit: u32| b'0' + ((nanoseconds % 1000) as u32 / unit % 10) as u8;
    out.number(nanoseconds / 1000)
        .text([b'.', digit(100), digit(10), digit(1)])
}

/// Every element starts with a comma, since a job does not know whether it is the first with output.
pub(super) struct WithoutFirstComma<'a> {
    out: &'a mut (dyn Write + Send),
    is_first: bool,
}

impl<'a> WithoutFirstComma<'a> {
    pub(super) fn new(out: &'a mut (dyn Write + Send)) -> Self {
        Self {
            out,
            is_first: true,
        }
    }
}

impl Write for WithoutFirstComma<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() && std::mem::take(&mut self.is_first) {
            Ok(1)
        } else {
            self.out.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
