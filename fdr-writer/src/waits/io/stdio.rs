//! glibc's streams, which read and write past the GOT. A call that its buffer will satisfy is passed on untimed.

use super::descriptors::Event;
use super::{lifetimes, transfers};
use crate::waits::call::{Call, Next};

/// A line is taken to end within so many bytes. Looking for its end would need the stream's lock.
pub const LINE_BYTES: usize = 256;

/// The start of `struct _IO_FILE`. It is part of glibc's ABI, since `getc_unlocked` is inlined into programs.
#[repr(C)]
pub struct File {
    flags: i32,
    pub read_ptr: usize,
    read_end: usize,
    _read_base: usize,
    write_base: usize,
    pub write_ptr: usize,
    write_end: usize,
    _others: [usize; 7],
    fd: i32,
}

/// Reads a field of the stream at an address. Another thread may be changing it, so the value is only a hint.
macro_rules! field {
    ($stream:expr, $field:ident) => {
        // SAFETY: the address is the stream that the program passes to glibc, which reads these fields too.
        unsafe { (&raw const (*std::ptr::with_exposed_provenance::<File>($stream)).$field).read_volatile() }
    };
}

/// It is negative for a stream in memory, whose field is not set.
fn descriptor(stream: usize) -> i32 {
    const IS_FILEBUF: i32 = 0x2000;
    match field!(stream, flags) & IS_FILEBUF {
        0 => -1,
        _ => field!(stream, fd),
    }
}

#[inline(always)]
fn read(call: &mut Call, stream: usize, bytes: usize) -> Next {
    if stream == 0 || field!(stream, read_end).saturating_sub(field!(stream, read_ptr)) >= bytes {
        return Next::Jump;
    }
    begin(call, stream, Event::Data)
}

/// A stream that is unbuffered, or buffered by lines, shows no room.
#[inline(always)]
fn write(call: &mut Call, stream: usize, bytes: usize) -> Next {
    if stream == 0 || field!(stream, write_end).saturating_sub(field!(stream, write_ptr)) >= bytes {
        return Next::Jump;
    }
    begin(call, stream, Event::Room)
}

#[inline(never)]
fn begin(call: &mut Call, stream: usize, awaited: Event) -> Next {
    match descriptor(stream) {
        fd @ 0.. => transfers::begin(call, fd, awaited),
        _ => Next::Jump,
    }
}

/// The size is the argument `AT`, and the count and the stream follow it.
pub fn before_fread<const AT: usize>(call: &mut Call) -> Next {
    let bytes = call.args[AT].wrapping_mul(call.args[AT + 1]);
    read(call, call.args[AT + 2], bytes)
}

pub fn before_line<const STREAM: usize>(call: &mut Call) -> Next {
    read(call, call.args[STREAM], LINE_BYTES)
}

pub fn before_getc(call: &mut Call) -> Next {
    read(call, call.args[0], 1)
}

pub fn before_putc<const STREAM: usize>(call: &mut Call) -> Next {
    write(call, call.args[STREAM], 1)
}

pub fn before_fprintf(call: &mut Call) -> Next {
    write(call, call.args[0], LINE_BYTES)
}

pub fn before_fwrite(call: &mut Call) -> Next {
    write(call, call.args[3], call.args[1].wrapping_mul(call.args[2]))
}

pub fn before_fputs(call: &mut Call) -> Next {
    write(call, call.args[1], LINE_BYTES)
}

pub fn before_puts(call: &mut Call) -> Next {
    unsafe extern "C" {
        static mut stdout: usize;
    }
    // SAFETY: glibc defines it as a pointer, and reads it in this very call.
    write(call, unsafe { stdout }, LINE_BYTES)
}

fn has_output(stream: usize) -> bool {
    field!(stream, write_ptr) > field!(stream, write_base)
}

pub fn before_fflush(call: &mut Call) -> Next {
    match call.args[0] {
        0 => transfers::begin_other(call, -1),
        stream if has_output(stream) => begin(call, stream, Event::Room),
        _ => Next::Jump,
    }
}

pub fn before_fclose(call: &mut Call) -> Next {
    match call.args[0] {
        0 => Next::Jump,
        stream => lifetimes::begin_close(call, descriptor(stream), has_output(stream)),
    }
}

pub fn after_fopen(call: &mut Call) {
    let fd = Some(call.result).filter(|&stream| stream != 0);
    lifetimes::end_open(call, fd.map_or(-1, descriptor), call.args[0]);
}
