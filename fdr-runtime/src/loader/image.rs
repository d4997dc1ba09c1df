//! Modules as the dynamic loader has them in memory.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, slice};

use fdr_writer::internal::got::Got;
use fdr_writer::internal::lookup::{Module, Symbols};
use libc::{Elf64_Phdr, PF_R, PF_W, PF_X, PT_LOAD, dl_phdr_info};

use crate::{arch, markers, memory};

/// The loader's list of modules, which cannot change while this lives.
pub struct Loader<'a> {
    first: &'a dl_phdr_info,
}

/// Calls `visit` with each module until it returns true. The loader's lock is held meanwhile; it is recursive.
fn iterate<F: FnMut(&dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&dl_phdr_info) -> bool>(
        info: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        unsafe { (*visit.cast::<F>())(&*info).into() }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

impl Loader<'_> {
    /// Runs `work` while no other thread adds, removes or lists a module. A panic gives `None`.
    pub fn hold<T>(work: impl FnOnce(&Loader) -> T) -> Option<T> {
        let (mut work, mut result) = (Some(work), None);
        iterate(|first| {
            let work =
                std::panic::AssertUnwindSafe(|| work.take().map(|work| work(&Loader { first })));
            result = std::panic::catch_unwind(work).ok().flatten();
            true
        });
        result
    }

    /// Returns once no `dlopen` that another thread has begun is under way.
    pub fn wait_for_dlopen() {
        // SAFETY: zeros are a valid result, and the call writes only that. It takes the lock of `dlopen`.
        unsafe {
            libc::dladdr(
                Self::wait_for_dlopen as *const c_void,
                &mut std::mem::zeroed(),
            )
        };
    }

    /// How many modules have ever been loaded, and how many unloaded.
    pub fn changes(&self) -> (u64, u64) {
        (self.first.dlpi_adds, self.first.dlpi_subs)
    }

    /// Shows the modules to `visit` in the order of their loading, from the executable on, until it returns true.
    pub fn any_image<'a>(&'a self, mut visit: impl FnMut(&Image<'a>) -> bool) -> bool {
        let (mut is_executable, mut is_found) = (true, false);
        iterate(|info| {
            // SAFETY: the name and the headers last until the module is unloaded, which `self` prevents.
            let (name, segments) = unsafe {
                (
                    CStr::from_ptr(info.dlpi_name),
                    slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                )
            };
            let (bias, is_executable) =
                (info.dlpi_addr as usize, std::mem::take(&mut is_executable));
            is_found = visit(&Image {
                name,
                segments,
                bias,
                is_executable,
            });
            is_found
        });
        is_found
    }

    pub fn images(&self) -> Vec<Image<'_>> {
        let mut images = Vec::new();
        self.any_image(|&image| {
            images.push(image);
            false
        });
        images
    }

    pub fn count(&self) -> usize {
        let mut count = 0;
        self.any_image(|_| {
            count += 1;
            false
        });
        count
    }
}

/// A module that is loaded.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    /// Its path as the loader found it. The executable's is empty.
    pub name: &'a CStr,
    pub segments: &'a [Elf64_Phdr],
    /// What the loader adds to each address in the file.
    pub bias: usize,
    pub is_executable: bool,
}

/// A range of a module's memory, and its protection.
pub struct Segment {
    pub bytes: Range<usize>,
    pub access: c_int,
}

impl<'a> Image<'a> {
    /// The likeliest way to its file.
    pub fn path(&self) -> &'a CStr {
        // This link leads even to a deleted executable, but to the loader if that was run as the program.
        if self.is_executable {
            c"/proc/self/exe"
        } else {
            self.name
        }
    }

    fn module(&self) -> Module<'a> {
        let Self {
            name,
            bias,
            segments,
            ..
        } = *self;
        Module {
            name,
            bias,
            segments,
        }
    }

    /// A static executable has none.
    pub fn symbols(&self) -> Option<Symbols<'a>> {
        self.module().symbols()
    }

    /// Its imports.
    pub fn got(&self) -> Got<'a> {
        Got::of(self.module())
    }

    /// The segments of one kind.
    pub fn segments_of(&self, kind: u32) -> impl Iterator<Item = Segment> {
        self.segments
            .iter()
            .filter(move |segment| segment.p_type == kind)
            .map(|segment| {
                let start = self.bias.wrapping_add(segment.p_vaddr as usize);
                let rights = [
                    (PF_R, libc::PROT_READ),
                    (PF_W, libc::PROT_WRITE),
                    (PF_X, libc::PROT_EXEC),
                ];
                Segment {
                    bytes: start..start.saturating_add(segment.p_memsz as usize),
                    access: rights
                        .iter()
                        .filter(|right| segment.p_flags & right.0 != 0)
                        .map(|right| right.1)
                        .sum(),
                }
            })
    }

    /// From its first byte to its last.
    pub fn extent(&self) -> Range<usize> {
        let loaded = self.segments_of(PT_LOAD).map(|segment| segment.bytes);
        loaded
            .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
            .unwrap_or_default()
    }

    /// Whether it is the kernel's, which has no file.
    pub fn is_vdso(&self) -> bool {
        // SAFETY: getauxval only reads the auxiliary vector.
        self.extent()
            .contains(&(unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize))
    }

    /// The loaded segment that holds all of `bytes`.
    pub fn segment_with(&self, bytes: &Range<usize>) -> Option<Segment> {
        self.segments_of(PT_LOAD)
            .find(|segment| segment.bytes.start <= bytes.start && bytes.end <= segment.bytes.end)
    }

    /// Constant data of the module, by its address in the file.
    pub fn constant(&self, address: u64, size: u64) -> Option<&'a [u8]> {
        let start = self.bias.wrapping_add(address as usize);
        let bytes = start..start.checked_add(size as usize)?;
        self.segment_with(&bytes)
            .filter(|segment| segment.access & libc::PROT_READ != 0)?;
        // SAFETY: the bytes are mapped and readable for as long as the module is loaded.
        Some(unsafe { slice::from_raw_parts(start as *const u8, bytes.len()) })
    }

    /// Whether there is an unpatched entry sled in four parts of its code. A search of all of it would delay large programs.
    pub fn shows_a_sled(&self) -> bool {
        const MAX_BYTES: u64 = 256 << 10;
        let text = |it: &&Elf64_Phdr| it.p_type == PT_LOAD && it.p_flags & PF_X != 0;
        // gold's segment begins with the dynamic symbols, and has the constants after the code.
        let search = |it: &Elf64_Phdr| {
            let starts = (0..4).map(|quarter| it.p_filesz / 4 * quarter);
            let size = |start: u64| (it.p_filesz - start).min(MAX_BYTES / 4);
            starts
                .filter_map(|start| self.constant(it.p_vaddr.wrapping_add(start), size(start)))
                .any(|code| !markers::lacks(code, arch::ENTRY_SLEDS))
        };
        self.segments.iter().filter(text).any(search)
    }

    /// The program headers, as a file holds them.
    pub fn header_bytes(&self) -> &'a [u8] {
        // SAFETY: the headers are plain numbers with no padding.
        unsafe { slice::from_raw_parts(self.segments.as_ptr().cast(), size_of_val(self.segments)) }
    }
}

/// What to call a module in a message.
pub fn path_of(image: &Image) -> PathBuf {
    mapped_path(image).unwrap_or_else(|| OsStr::from_bytes(image.name.to_bytes()).into())
}

/// Where the kernel says that the module's file is now, whatever has been renamed since.
pub fn mapped_path(image: &Image) -> Option<PathBuf> {
    let start = format!("{:08x}-", memory::pages(image.extent()).start);
    let maps = fs::read("/proc/self/maps").ok()?;
    let line = maps
        .split(|&byte| byte == b'\n')
        .find(|line| line.starts_with(start.as_bytes()))?;
    Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
}
