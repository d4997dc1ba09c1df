//! Reads a file with the system calls that the loader makes too, so that a filter which allows `exec` allows them.
//!
//! The C library's wrappers are cancellation points, and may be interposed by a sanitizer or by the program.

use std::ffi::{CStr, c_char, c_int};
use std::mem::zeroed;
use std::os::fd::{BorrowedFd, IntoRawFd};

use object::Pod;
use rustix::fs::{self, CWD, Mode, OFlags, StatVfsMountFlags};
use rustix::io::{self, Errno};

/// An open descriptor. Unlike `std::fs::File`, it is also closed without the C library.
pub struct File {
    descriptor: c_int,
    is_owned: bool,
}

/// A negative number stands for the working directory.
fn as_fd<'a>(descriptor: c_int) -> BorrowedFd<'a> {
    match descriptor {
        ..0 => CWD,
        // SAFETY: it is not -1, and is only read from. If the program has closed it, the kernel refuses.
        _ => unsafe { BorrowedFd::borrow_raw(descriptor) },
    }
}

impl File {
    pub fn open(folder: c_int, path: &CStr) -> Result<Self, Errno> {
        // Whatever has the path by now may be a pipe or a terminal.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        Ok(Self {
            descriptor: fs::openat(as_fd(folder), path, flags, Mode::empty())?.into_raw_fd(),
            is_owned: true,
        })
    }

    /// One of the program's descriptors, which stays open.
    pub fn borrow(descriptor: c_int) -> Self {
        Self {
            descriptor,
            is_owned: false,
        }
    }

    /// An empty path stands for `folder` itself. The pointer comes from the program, so only the kernel may read it first.
    pub fn status(folder: c_int, path: *const c_char) -> Option<libc::stat> {
        // SAFETY: zeros are a valid status, and the call writes only that.
        unsafe {
            let mut status: libc::stat = zeroed();
            let result = libc::syscall(
                libc::SYS_newfstatat,
                folder,
                path,
                &mut status,
                libc::AT_EMPTY_PATH,
            );
            (result == 0).then_some(status)
        }
    }

    /// Gives the part of `buffer` that it could fill.
    pub fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a mut [u8] {
        let count = io::pread(as_fd(self.descriptor), &mut *buffer, offset);
        &mut buffer[..count.unwrap_or(0)]
    }

    /// Reads the items of an array, of which the first is at `offset`.
    pub fn read<T: Pod, const N: usize>(&self, offset: u64, index: u64) -> Option<[T; N]> {
        // SAFETY: any bytes are a valid `Pod`.
        let mut items: [T; N] = unsafe { zeroed() };
        let offset = offset.checked_add(index.checked_mul(size_of::<T>() as u64)?)?;
        let count = self
            .read_at(offset, object::bytes_of_slice_mut(&mut items))
            .len();
        (count == size_of_val(&items)).then_some(items)
    }

    /// Whether its file system ignores the setuid and setgid bits. The loader does not ask this.
    pub fn is_on_nosuid_mount(&self) -> bool {
        let status = fs::fstatvfs(as_fd(self.descriptor));
        status.is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::NOSUID))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: the descriptor is this value's own.
            unsafe { io::close(self.descriptor) };
        }
    }
}
