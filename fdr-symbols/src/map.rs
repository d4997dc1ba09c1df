//! Loads an instrumentation map, whatever form it comes in.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fdr_input::{Compression, YamlKind, decode_text};

use crate::stamped_file::StampedFile;
use crate::{Error, Sled, Symbols, elf, yaml_map};

const ELF_MAGIC: &[u8] = &object::elf::ELFMAG;
/// How much of a file is looked at to tell what it is.
const START_LEN: u64 = 1 << 16;
/// The limit for input that is held in memory: all but a plain ELF file.
const MAX_BYTES: u64 = 1 << 30;
/// What compressed input may yield beyond its highest ratio.
const ALLOWANCE: u64 = 32 << 20;

/// The sleds of an instrumented binary, and the names of their functions.
#[derive(Clone, Debug)]
pub struct InstrumentationMap {
    sleds: Vec<Sled>,
    symbols: Symbols,
    binary: Option<Binary>,
}

/// Where to find the binary again, for its debug information.
#[derive(Clone, Debug)]
struct Binary {
    path: PathBuf,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    /// It stays open, since the next build may take its name.
    File(Arc<StampedFile>),
    /// It was piped or compressed.
    Bytes(SharedBytes),
}

#[derive(Clone, Debug)]
struct SharedBytes(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Binary {
    /// `None` if the file has changed.
    fn read<T>(&self, read: impl FnOnce(&elf::Data) -> T) -> Option<T> {
        match &self.content {
            Content::File(file) => file.read(|file| read(&elf::data(Arc::clone(file)))),
            Content::Bytes(bytes) => Some(read(&elf::data(Cursor::new(bytes.clone())))),
        }
    }
}

impl InstrumentationMap {
    /// Reads an instrumented ELF binary or a YAML map, plain or compressed with gzip or zstd.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref(), false)
    }

    /// Like [`load`](Self::load), but also reads an object file, as `fdr extract` does. Its ids and addresses fit no log.
    pub fn load_allowing_object_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref(), true)
    }

    fn read(path: &Path, allow_object_file: bool) -> Result<Self, Error> {
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            return Err(Error::NotAMap { found: "a folder" });
        }
        let file = File::open(path)?;
        if !metadata.is_file() {
            return Self::from_bytes(path, read_all(file)?, allow_object_file);
        }
        let file = StampedFile::new(file)?;
        let content = file.read(|file| {
            let start = read_start(&mut &**file)?;
            let is_elf = start.starts_with(ELF_MAGIC);
            let all = (!is_elf).then(|| read_all(Cursor::new(start).chain(&**file)));
            all.transpose()
        });
        match content.ok_or(Error::Changed)?? {
            Some(bytes) => Self::from_bytes(path, bytes, allow_object_file),
            None => Self::from_elf(path, Content::File(file.into()), allow_object_file),
        }
    }

    fn from_bytes(path: &Path, bytes: Vec<u8>, allow_object_file: bool) -> Result<Self, Error> {
        if bytes.starts_with(ELF_MAGIC) {
            return Self::from_elf(
                path,
                Content::Bytes(SharedBytes(bytes.into())),
                allow_object_file,
            );
        }
        let text = io::read_to_string(decode_text(Cursor::new(bytes)))?;
        let (sleds, symbols) = yaml_map::read(&text)?;
        Ok(Self {
            sleds,
            symbols,
            binary: None,
        })
    }

    fn from_elf(path: &Path, content: Content, allow_object_file: bool) -> Result<Self, Error> {
        let binary = Binary {
            path: path.to_owned(),
            content,
        };
        let read = binary.read(|data| {
            let object_file = allow_object_file
                .then(|| elf::object_file::read(data))
                .flatten();
            object_file.unwrap_or_else(|| elf::read(data, path))
        });
        let (sleds, symbols) = read.ok_or(Error::Changed)??;
        Ok(Self {
            sleds,
            symbols,
            binary: Some(binary),
        })
    }

    /// The sleds, in the order of the file.
    pub fn sleds(&self) -> &[Sled] {
        &self.sleds
    }

    /// A symbol for each function. One whose name is unknown is called by its address, as in `@(2a9d0)`.
    pub fn symbols(&self) -> Symbols {
        self.symbols.clone()
    }

    /// Like [`symbols`](Self::symbols), with the locations that the binary's debug information gives.
    ///
    /// This reads the binary again, and takes much longer. Functions have no location if the map is YAML, or
    /// if their debug information is missing, cannot be read, or has been written over.
    pub fn symbols_with_locations(&self) -> Symbols {
        let located = self.binary.as_ref().and_then(|binary| {
            binary.read(|data| {
                let mut symbols = self.symbols();
                elf::add_locations(data, &binary.path, &self.sleds, &mut symbols);
                symbols
            })
        });
        located.unwrap_or_else(|| self.symbols())
    }
}

/// The content of `input`, decompressed.
fn read_all(mut input: impl Read) -> Result<Vec<u8>, Error> {
    let start = read_start(&mut input)?;
    let compression = Compression::detect(&start);
    let input = Cursor::new(start).chain(input);
    let Some(compression) = compression else {
        return read_content(input, |_, _| Ok(()));
    };
    let (allowance, ratio) = (ALLOWANCE, compression.highest_ratio());
    read_content(compression.decoder(input)?, |decoder, len| {
        let is_likely = len <= allowance + decoder.consumed() * ratio;
        is_likely
            .then_some(())
            .ok_or(Error::ExpandsTooFar { allowance, ratio })
    })
}

/// Reads to the end, unless the first bytes show that this is no map, or `check` objects to the length so far.
fn read_content<R: Read>(
    mut input: R,
    check: impl Fn(&R, u64) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let mut bytes = read_start(&mut input)?;
    if !bytes.starts_with(ELF_MAGIC) {
        check_is_yaml_map(&bytes)?;
    }
    loop {
        let chunk = read_start(&mut input)?;
        let len = (bytes.len() + chunk.len()) as u64;
        if chunk.is_empty() {
            return Ok(bytes);
        } else if len > MAX_BYTES {
            return Err(Error::TooLarge { limit: MAX_BYTES });
        }
        check(&input, len)?;
        bytes.try_reserve(chunk.len()).map_err(io::Error::from)?;
        bytes.extend(chunk);
    }
}

fn read_start(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(START_LEN).read_to_end(&mut start)?;
    Ok(start)
}

fn check_is_yaml_map(start: &[u8]) -> Result<(), Error> {
    let found = match (start, YamlKind::detect(start)) {
        ([], _) => "an empty file",
        (_, YamlKind::Map) => return Ok(()),
        (_, YamlKind::Blank) if start.len() as u64 == START_LEN => return Ok(()),
        (_, YamlKind::Log) | ([1..=5, 0, 0 | 1, 0, ..], _) => "a log",
        ([0xcf, 0xfa, 0xed, 0xfe, ..], _) => "a Mach-O binary",
        ([b'#', b'!', ..], _) => "a script",
        (_, YamlKind::Blank) => "text with no entries",
        (_, YamlKind::Json | YamlKind::OtherText) => "text, but no list of sleds",
        (_, YamlKind::NotText) => "a file of an unknown kind",
    };
    Err(Error::NotAMap { found })
}
