//! A loaded module's file, which alone has its section headers and its full table of symbols.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use fdr_elf::{Elf, Stamp};
use memmap2::Mmap;
use object::elf::{self, FileHeader64};
use object::read::elf::{ProgramHeader, SectionTable};
use object::{LittleEndian as LE, pod};

use crate::loader::{Image, mapped_path};
use crate::problem::Problem;

pub type Sections<'a> = SectionTable<'a, FileHeader64<LE>>;

pub struct ModuleFile {
    bytes: Mmap,
    file: File,
    opened_as: PathBuf,
    pub stamp: Stamp,
}

impl ModuleFile {
    /// Opens the very file that `image` was loaded from.
    pub fn of(image: &Image) -> Result<Self, Problem> {
        let name = image.path();
        Self::open(Path::new(OsStr::from_bytes(name.to_bytes())), image).or_else(|problem| {
            let mut others = mapped_path(image)
                .into_iter()
                .chain(image.is_executable.then(started_path));
            others
                .find_map(|path| Self::open(&path, image).ok())
                .ok_or(problem)
        })
    }

    fn open(path: &Path, image: &Image) -> Result<Self, Problem> {
        let map = || -> io::Result<Self> {
            // Whatever has the path now may be a pipe or a terminal.
            let file = OpenOptions::new()
                .read(true)
                .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
                .open(path)?;

            Ok(Self {
                // SAFETY: if the file were written to, the module's own code would change under the program.
                bytes: unsafe { Mmap::map(&file) }?,
                stamp: Stamp::of(&file.metadata()?),
                opened_as: path.into(),
                file,
            })
        };
        let file = map().map_err(Problem::Unreadable)?;
        if file.is_loaded_as(image) == Some(true) {
            Ok(file)
        } else {
            Err(Problem::Replaced)
        }
    }

    /// Absolute, unless `/proc` is missing.
    pub fn path(&self) -> PathBuf {
        fs::read_link(format!("/proc/self/fd/{}", self.descriptor()))
            .unwrap_or_else(|_| self.opened_as.clone())
    }

    pub fn descriptor(&self) -> i32 {
        self.file.as_raw_fd()
    }

    /// Compares the layouts, and the notes, among which is the build id.
    fn is_loaded_as(&self, image: &Image) -> Option<bool> {
        let segments = Elf::parse(self.bytes())?.segments;
        let mut notes = segments
            .iter()
            .filter(|segment| segment.p_type(LE) == elf::PT_NOTE);
        let is_same = |note: &elf::ProgramHeader64<LE>| {
            let loaded = image.constant(note.p_vaddr(LE), note.p_filesz(LE));
            loaded.is_none_or(|loaded| note.data(LE, self.bytes()) == Ok(loaded))
        };
        Some(pod::bytes_of_slice(segments) == image.header_bytes() && notes.all(is_same))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn elf(&self) -> Result<Elf<'_>, Problem> {
        (Elf::parse(self.bytes()).filter(|elf| !elf.sections.is_empty())).ok_or(Problem::NoSections)
    }

    pub fn sections(&self) -> Result<Sections<'_>, Problem> {
        self.elf().map(|elf| elf.sections)
    }

    /// Whether it has more constructors than the one that comes with the start files.
    pub fn has_own_constructors(&self) -> bool {
        let section = |name| self.elf().ok()?.section(name);
        let bytes = section(".init_array").map_or(0, |it| it.end - it.start);
        bytes / size_of::<usize>() as u64 > u64::from(section(".init").is_some())
    }

    /// The section of this name as it is in memory, where the loader has relocated it.
    pub fn loaded_section<'a>(
        &self,
        name: &str,
        image: &Image<'a>,
    ) -> Result<Option<&'a [u8]>, Problem> {
        let loaded = |it: std::ops::Range<u64>| {
            image
                .constant(it.start, it.end - it.start)
                .ok_or(Problem::DamagedMap)
        };
        self.elf()?.section(name).map(loaded).transpose()
    }
}

/// The path that was given to `exec`, for want of `/proc`.
fn started_path() -> PathBuf {
    // SAFETY: Linux always gives this entry, which points to a terminated string on the first stack.
    let path = unsafe { std::ffi::CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
    OsStr::from_bytes(path.to_bytes()).into()
}
