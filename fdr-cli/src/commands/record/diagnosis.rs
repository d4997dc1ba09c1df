//! Says why a program cannot be recorded, or left nothing in the ring.

use std::env::consts::ARCH;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::elf::{EM_AARCH64, EM_X86_64, FileHeader64, PT_INTERP};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind};

const HOW_TO_BUILD: &str = "build it with `clang -fxray-instrument -fxray-instruction-threshold=1` (the second flag \
     keeps small functions), with `gcc -finstrument-functions` or, in Rust, with `-Zinstrument-xray=always` or \
     fdr-writer's #[trace]";

/// Refuses a program for the other CPU. The C library would give it to the shell, as if it were a script.
pub fn check_cpu(program: &Path) -> io::Result<()> {
    let cpu_of = |file: File| {
        let data = ReadCache::new(file);
        let header = FileHeader64::<Endianness>::parse(&data).ok()?;
        match header.e_machine(header.endian().ok()?) {
            EM_AARCH64 => Some("aarch64"),
            EM_X86_64 => Some("x86_64"),
            _ => None,
        }
    };
    // Opening a pipe would wait.
    let file = program.is_file().then(|| File::open(program).ok());
    match file.flatten().and_then(cpu_of) {
        Some(cpu) if cpu != ARCH => Err(io::Error::other(format!(
            "it is built for {cpu}, and this fdr records programs for {ARCH}; record it on its own kind of \
             machine, and read the log on either"
        ))),
        _ => Ok(()),
    }
}

/// Whether it, or its interpreter if it is a script, is a 32-bit program. Its loader would complain of our library.
pub fn is_32_bit(program: &Path) -> bool {
    let head = |path: &Path| {
        let mut head = Vec::new();
        // Opening a pipe would wait.
        let file = path.is_file().then(|| File::open(path).ok())??;
        file.take(256).read_to_end(&mut head).ok().map(|_| head)
    };
    let interpreter = |script: &Vec<u8>| {
        let line = script.strip_prefix(b"#!")?.trim_ascii_start();
        head(OsStr::from_bytes(line.split(u8::is_ascii_whitespace).next()?).as_ref())
    };
    // The kernel follows four scripts.
    (iter::successors(head(program), interpreter).take(5))
        .any(|head| matches!(FileKind::parse(&*head), Ok(FileKind::Elf32)))
}

/// Why no process joined the ring.
pub fn why_not_preloaded(program: &Path) -> String {
    if is_privileged(program) {
        "it is setuid, setgid or has file capabilities, so the loader ignores LD_PRELOAD; record a plain copy of it, \
         or link the recorder in with -lfdr_runtime"
            .into()
    } else if is_static(program) {
        "it is linked statically, so nothing can be preloaded; link it without -static, or link the recorder in with \
         libfdr_runtime.a"
            .into()
    } else if is_32_bit(program) {
        "it is a 32-bit program; build it for 64 bits".into()
    } else {
        "it did not load the recorder, or ended before the recorder's start".into()
    }
}

/// Why a program that joined the ring has no function in it.
pub fn why_no_functions() -> String {
    format!(
        "it has no instrumented functions, and started no program that has some and \
         could be recorded; {HOW_TO_BUILD}; or sample it as it is, with --sample 1000"
    )
}

fn is_privileged(program: &Path) -> bool {
    let has_capabilities =
        rustix::fs::getxattr(program, "security.capability", &mut [0u8; 32][..]).is_ok();
    has_capabilities
        || program
            .metadata()
            .is_ok_and(|found| found.mode() & 0o6000 != 0)
}

fn is_static(program: &Path) -> bool {
    let lacks_loader = |file: File| {
        let data = ReadCache::new(file);
        let header = FileHeader64::<Endianness>::parse(&data).ok()?;
        let endian = header.endian().ok()?;
        Some(
            header
                .program_headers(endian, &data)
                .ok()?
                .iter()
                .all(|segment| segment.p_type(endian) != PT_INTERP),
        )
    };
    File::open(program)
        .ok()
        .and_then(lacks_loader)
        .unwrap_or(false)
}
