//! Reads a file with the system calls that the loader makes too, so that a filter which allows `exec` allows them.
//!
//! The C library's wrappers are cancellation points, and may be interposed by a sanitizer or by the program.

use std::ffi::{CStr, c_char, c_int};
use std::mem::zeroed;

use libc::syscall;
use object::Pod;

/// An open descriptor.
pub struct File {
    descriptor: c_int,
    is_owned: bool,
}

impl File {
    /// The kernel checks the pointer.
    pub fn open(folder: c_int, path: *const c_char) -> Option<Self> {
        // Whatever has the path by now may be a pipe or a terminal.
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        // SAFETY: the call writes no memory.
        let descriptor = unsafe { syscall(libc::SYS_openat, folder, path, flags) } as c_int;
        (descriptor >= 0).then(|| Self {
            descriptor,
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

    /// Whether the real user has these rights.
    pub fn is_accessible(path: &CStr, rights: c_int) -> bool {
        // SAFETY: the call writes no memory.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            let result = syscall(libc::SYS_access, path.as_ptr(), rights);
            #[cfg(not(target_arch = "x86_64"))]
            let result = syscall(libc::SYS_faccessat, libc::AT_FDCWD, path.as_ptr(), rights);
            result == 0
        }
    }

    /// An empty path stands for `folder` itself. The kernel checks the pointer.
    pub fn status(folder: c_int, path: *const c_char) -> Option<libc::stat> {
        // SAFETY: zeros are a valid status, and the call writes only that.
        unsafe {
            let mut status: libc::stat = zeroed();
            let result = syscall(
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
        let (start, size) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the call writes only within the buffer.
        let count = unsafe { syscall(libc::SYS_pread64, self.descriptor, start, size, offset) };
        &mut buffer[..count.clamp(0, size as _) as usize]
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
        // SAFETY: zeros are a valid status, and the call writes only that.
        unsafe {
            let mut status: libc::statfs64 = zeroed();
            syscall(libc::SYS_fstatfs, self.descriptor, &mut status);
            status.f_flags as u64 & libc::ST_NOSUID != 0
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: the descriptor is this value's own.
            unsafe { syscall(libc::SYS_close, self.descriptor) };
        }
    }
}
