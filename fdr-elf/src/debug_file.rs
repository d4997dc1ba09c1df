//! Finds what was stripped from a binary, in the places where gdb looks.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};

use object::{ReadCache, ReadRef};
use xz4rust::XzDecoder;

use crate::build_id::hex;
use crate::file::Elf;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";
/// The most that `.gnu_debugdata` may expand to. It is also the largest dictionary that `xz -9` asks for.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// A search for separate debug files.
pub struct DebugFiles<'a> {
    /// Folders with a `.build-id` tree, which are searched before `/usr/lib/debug`.
    pub folders: &'a [PathBuf],
    /// Opens a candidate, if it is a regular file that may be read.
    pub open: &'a dyn Fn(&Path) -> Option<File>,
}

impl DebugFiles<'_> {
    /// The debug file of the binary whose real path is `path`, if there is one from the same build.
    pub fn find<'d, R: ReadRef<'d>>(
        &self,
        binary: &Elf<'d, R>,
        path: &Path,
    ) -> Option<(PathBuf, File)> {
        (self.by_build_id(binary.build_id())).or_else(|| self.by_debug_link(binary, path))
    }

    /// The file `.build-id/ab/cdef.debug` for the build id `abcdef`, in the first folder that has it.
    pub fn by_build_id(&self, id: &[u8]) -> Option<(PathBuf, File)> {
        let (first, rest) = id.split_first()?;
        let name = format!(".build-id/{first:02x}/{}.debug", hex(rest));
        let folders = self.folders.iter().map(PathBuf::as_path);
        (folders.chain([Path::new(SYSTEM_FOLDER)]))
            .find_map(|folder| self.of_build(folder.join(&name), id))
    }

    /// The file at `path`, if it has this build id.
    pub fn of_build(&self, path: PathBuf, id: &[u8]) -> Option<(PathBuf, File)> {
        let file = (self.open)(&path)?;
        (!id.is_empty() && build_id(&file)? == id).then_some((path, file))
    }

    fn by_debug_link<'d, R: ReadRef<'d>>(
        &self,
        binary: &Elf<'d, R>,
        path: &Path,
    ) -> Option<(PathBuf, File)> {
        let link = binary.section_data(".gnu_debuglink")?;
        let name = link.split(|&byte| byte == 0).next()?;
        let checksum = link.get((name.len() + 1).next_multiple_of(4)..)?;
        let checksum = u32::from_ne_bytes(*checksum.first_chunk()?);
        let name = Path::new(str::from_utf8(name).ok()?).file_name()?;
        let folder = path.parent()?;
        let mirrored = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), mirrored];
        let candidates = folders.into_iter().map(|folder| folder.join(name));
        candidates.filter(|it| it != path).find_map(|candidate| {
            let file = (self.open)(&candidate)?;
            // Build ids come first: the checksum may mean reading gigabytes while the program waits.
            let fits = match (&*build_id(&file)?, binary.build_id()) {
                ([], _) | (_, []) => crc32(&file) == Some(checksum),
                (found, own) => found == own,
            };
            fits.then_some((candidate, file))
        })
    }
}

/// `None` if it is no ELF file, and empty if it has no build id.
fn build_id(file: &File) -> Option<Vec<u8>> {
    Some(Elf::parse(&ReadCache::new(file))?.debug_build_id().into())
}

fn crc32(mut file: &File) -> Option<u32> {
    file.rewind().ok()?;
    let (mut reader, mut hasher) = (BufReader::new(file), crc32fast::Hasher::new());
    loop {
        let chunk = reader.fill_buf().ok()?;
        let length = chunk.len();
        if length == 0 {
            return Some(hasher.finalize());
        }
        hasher.update(chunk);
        reader.consume(length);
    }
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    /// The ELF file in `.gnu_debugdata`, which has the symbols that the binary does not export.
    pub fn mini_debug_info(&self) -> Option<Vec<u8>> {
        expand(self.section_data(".gnu_debugdata")?)
    }
}

// Not inlined: the decoder is built on the stack, and would enlarge the frame of every caller.
#[inline(never)]
fn expand(mut xz: &[u8]) -> Option<Vec<u8>> {
    let mut decoder = XzDecoder::in_heap_with_alloc_dict_size(0, MAX_EXPANDED_BYTES);
    let (mut expanded, mut chunk) = (Vec::new(), vec![0; 64 << 10]);
    while expanded.len() < MAX_EXPANDED_BYTES {
        let step = decoder.decode(xz, &mut chunk).ok()?;
        expanded.extend(&chunk[..step.output_produced()]);
        xz = &xz[step.input_consumed()..];
        if step.is_end_of_stream() {
            return Some(expanded);
        }
        step.made_progress().then_some(())?;
    }
    None
}
