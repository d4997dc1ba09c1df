//! Finds the executable that an `exec` will load, and tells what kind it is. The file is not trusted.

use std::ffi::{CStr, c_char, c_int};
use std::slice;

use libc::AT_FDCWD;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use rustix::process::{getgid, getuid};
use rustix::thread::no_new_privs;

use super::environment::{environ, values};
use super::system_tools;
use crate::memory;
use crate::raw_file::File;

const MAX_PATH: usize = libc::PATH_MAX as usize;
/// How many scripts the kernel follows to their interpreters.
const MAX_SCRIPTS: usize = 4;
/// How much of a table of names is searched for the hooks. It bounds the delay of an `exec` to a few milliseconds.
const MAX_NAME_BYTES: u64 = 8 << 20;
const HOOK: &[u8] = b"__cyg_profile_func_enter\0";

#[cfg(target_arch = "x86_64")]
const MACHINE: elf::Machine = elf::EM_X86_64;
#[cfg(target_arch = "aarch64")]
const MACHINE: elf::Machine = elf::EM_AARCH64;

/// How the caller of `exec` has named the program.
#[derive(Clone, Copy)]
pub enum Target {
    /// A path from a folder's descriptor. An empty one stands for the descriptor itself.
    At(c_int, *const c_char),
    /// A name to look for in `PATH`, unless it has a slash.
    Search(*const c_char),
}

impl Target {
    pub fn path(path: *const c_char) -> Self {
        Self::At(AT_FDCWD, path)
    }

    /// # Safety
    /// The pointer must be null, or lead to a terminated string that is valid for `'a`.
    pub unsafe fn name<'a>(self) -> &'a [u8] {
        let (Self::At(_, name) | Self::Search(name)) = self;
        // SAFETY: the string is terminated.
        match unsafe { name.as_ref().map(|_| CStr::from_ptr(name).to_bytes()) } {
            None | Some([]) => b"a program that is run by its descriptor",
            Some(name) => name,
        }
    }
}

pub enum Kind {
    Dynamic,
    Static,
    /// Its loader cannot load code for this CPU.
    Foreign,
    /// It is unreadable, or neither ELF nor a script.
    Unknown,
}

/// A program has sleds or calls the hooks.
pub struct Instrumentation {
    /// It then joins the ring by itself.
    pub has_recorder: bool,
}

/// An executable file. For a script, it is the interpreter.
pub struct Program {
    mode: libc::mode_t,
    owner: (libc::uid_t, libc::gid_t),
    is_in_system_folder: bool,
    elf: Option<(File, FileHeader64<LE>)>,
}

impl Program {
    /// Gives `None` if there is no such executable file.
    ///
    /// # Safety
    /// `target` must be valid for `exec`.
    pub unsafe fn find(target: Target) -> Option<Self> {
        let name = match target {
            Target::At(folder, path) => return Self::open(folder, path, MAX_SCRIPTS),
            Target::Search(name) if name.is_null() => return None,
            // SAFETY: the C library reads this name as a terminated string too.
            Target::Search(name) => unsafe { CStr::from_ptr(name) },
        };
        if name.to_bytes().contains(&b'/') {
            return Self::open(AT_FDCWD, name.as_ptr(), MAX_SCRIPTS);
        }
        // SAFETY: the C library keeps its environment valid.
        let folders = unsafe { values(environ, b"PATH=") }.next();
        let folders = folders.map_or(&b"/bin:/usr/bin"[..], |(_, value)| value);
        folders.split(|&byte| byte == b':').find_map(|folder| {
            let folder = if folder.is_empty() { b"." } else { folder };
            let mut path = [0; MAX_PATH];
            let mut rest = &mut path[..];
            for part in [folder, b"/", name.to_bytes_with_nul()] {
                rest.split_off_mut(..part.len())?.copy_from_slice(part);
            }
            Self::open(AT_FDCWD, path.as_ptr().cast(), MAX_SCRIPTS)
        })
    }

    fn open(folder: c_int, path: *const c_char, scripts: usize) -> Option<Self> {
        // Opening a pipe or a device would have effects.
        let status = File::status(folder, path)
            .filter(|it| it.st_mode & libc::S_IFMT == libc::S_IFREG && it.st_mode & 0o111 != 0)?;
        let mut program = Self {
            mode: status.st_mode,
            owner: (status.st_uid, status.st_gid),
            is_in_system_folder: false,
            elf: None,
        };
        // SAFETY: the kernel has just read the path, unless it is null.
        program.is_in_system_folder =
            system_tools::is_in_system_folder(unsafe { Target::path(path).name() });
        // SAFETY: the path is null, or the kernel has just read it.
        let path = unsafe { path.as_ref().map(|_| CStr::from_ptr(path)) };
        let file = match path.filter(|path| !path.is_empty()) {
            Some(path) => File::open(folder, path).ok(),
            None => Some(File::borrow(folder)),
        };
        let Some(file) = file else {
            return Some(program);
        };
        // The kernel reads as much of a script's first line. The last byte stays a terminator.
        let mut head = [0; 257];
        file.read_at(0, &mut head[..256]);
        if let [b'#', b'!', line @ ..] = &mut head {
            drop(file);
            let start = line.iter().position(|byte| !b" \t".contains(byte))?;
            let interpreter = &mut line[start..];
            *interpreter
                .iter_mut()
                .find(|byte| b" \t\n\0".contains(byte))? = 0;
            return Self::open(
                AT_FDCWD,
                interpreter.as_ptr().cast(),
                scripts.checked_sub(1)?,
            );
        }
        if head.starts_with(&elf::ELFMAG) {
            program.elf = object::from_bytes(&head)
                .ok()
                .map(|(header, _)| (file, *header));
        }
        Some(program)
    }

    pub fn kind(&self) -> Kind {
        let Some((file, header)) = &self.elf else {
            return Kind::Unknown;
        };
        if header.e_ident.class != elf::ELFCLASS64 || header.e_machine.get(LE) != MACHINE {
            return Kind::Foreign;
        }
        for index in 0..header.e_phnum.get(LE) {
            let Some([segment]) =
                file.read::<ProgramHeader64<LE>, 1>(header.e_phoff.get(LE), index.into())
            else {
                return Kind::Unknown;
            };
            if segment.p_type.get(LE) == elf::PT_INTERP {
                return Kind::Dynamic;
            }
        }
        Kind::Static
    }

    /// Whether it is a small [system tool](system_tools), in which this library would never have work.
    pub fn is_plain_tool(&self) -> bool {
        let elf = self.elf.as_ref().filter(|_| self.is_in_system_folder);
        elf.and_then(|(file, header)| system_tools::is_self_contained(file, header)) == Some(true)
    }

    /// Whether it will run as another user or group. Only for a file with such a bit does it ask the kernel.
    pub fn changes_identity(&self) -> bool {
        let has = |bits| self.mode & bits == bits;
        (has(libc::S_ISUID) && self.owner.0 != getuid().as_raw()
            || has(libc::S_ISGID | libc::S_IXGRP) && self.owner.1 != getgid().as_raw())
            && no_new_privs() != Ok(true)
            && (self.elf.as_ref()).is_some_and(|(file, _)| !file.is_on_nosuid_mount())
    }

    /// The hooks of a stripped static program leave no trace.
    pub fn instrumentation(&self) -> Option<Instrumentation> {
        let (file, header) = self.elf.as_ref()?;
        let section = |index: u16| {
            let [section] =
                file.read::<SectionHeader64<LE>, 1>(header.e_shoff.get(LE), index.into())?;
            Some(section)
        };
        let names = section(header.e_shstrndx.get(LE).0)?.sh_offset.get(LE);
        let (mut is_instrumented, mut has_recorder) = (false, false);
        for section in (0..header.e_shnum.get(LE)).map_while(section) {
            let mut name = [0; 16];
            file.read_at(
                names.saturating_add(section.sh_name.get(LE).into()),
                &mut name,
            );
            match CStr::from_bytes_until_nul(&name).map(CStr::to_bytes) {
                Ok(b"xray_instr_map") => is_instrumented = true,
                Ok(b"fdr_writer") => has_recorder = true,
                Ok(b".dynstr" | b".strtab") if !is_instrumented => {
                    is_instrumented = names_hook(file, &section)
                }
                _ => {}
            }
        }
        is_instrumented.then_some(Instrumentation { has_recorder })
    }
}

fn names_hook(file: &File, table: &SectionHeader64<LE>) -> bool {
    const CHUNK: usize = 32 << 10;
    let Some(start) = memory::map(CHUNK) else {
        return false;
    };
    let (first, size) = (
        table.sh_offset.get(LE),
        table.sh_size.get(LE).min(MAX_NAME_BYTES),
    );
    // SAFETY: the mapping is new, and is not used after the search, which reads only within its two slices.
    unsafe {
        let buffer = slice::from_raw_parts_mut(start as *mut u8, CHUNK);
        let is_found = (0..size).step_by(CHUNK - HOOK.len()).any(|at| {
            let room = &mut buffer[..CHUNK.min((size - at) as usize)];
            let bytes = file.read_at(first.saturating_add(at), room);
            !libc::memmem(
                bytes.as_ptr().cast(),
                bytes.len(),
                HOOK.as_ptr().cast(),
                HOOK.len(),
            )
            .is_null()
        });
        memory::unmap(start, CHUNK);
        is_found
    }
}
