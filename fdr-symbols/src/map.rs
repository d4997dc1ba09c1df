//! Loads an instrumentation map, whatever form it comes in.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::compression::Compression;
use crate::yaml_reader::YamlKind;
use crate::{Error, Sled, Symbols, elf, yaml_map};

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// How much of a file is looked at to tell what it is.
const START_LEN: u64 = 1 << 16;
/// The most that is held in memory of a piped or compressed map.
const STREAM_LIMIT: u64 = 1 << 30;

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
    /// The content, if it was piped or compressed.
    bytes: Option<Arc<[u8]>>,
}

impl Binary {
    fn open(&self) -> io::Result<elf::Data> {
        Ok(match &self.bytes {
            Some(bytes) => elf::data(Cursor::new(Arc::clone(bytes))),
            None => elf::data(File::open(&self.path)?),
        })
    }
}

impl InstrumentationMap {
    /// Reads an instrumented ELF binary or a YAML map, plain or compressed with gzip or zstd.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            return Err(Error::NotAMap { found: "a folder" });
        }
        let mut input: Box<dyn Read> = Box::new(File::open(path)?);
        let mut bytes = read_start(&mut input)?;
        let compression = Compression::detect(&bytes);
        if let Some(compression) = compression {
            input = compression.decoder(BufReader::new(Cursor::new(bytes).chain(input)))?;
            bytes = read_start(&mut input)?;
        }
        let is_plain_file = metadata.is_file() && compression.is_none();
        let is_elf = bytes.starts_with(ELF_MAGIC);
        if !is_elf {
            check_is_yaml_map(&bytes)?;
        }
        if !is_plain_file {
            input.take(STREAM_LIMIT).read_to_end(&mut bytes)?;
            if bytes.len() as u64 > STREAM_LIMIT {
                return Err(Error::TooLarge {
                    limit: STREAM_LIMIT,
                });
            }
        } else if !is_elf {
            input.read_to_end(&mut bytes)?;
        }

        let (sleds, symbols, binary) = if is_elf {
            let binary = Binary {
                path: path.to_owned(),
                bytes: (!is_plain_file).then(|| bytes.into()),
            };
            let (sleds, symbols) = elf::read(&binary.open()?, path)?;
            (sleds, symbols, Some(binary))
        } else {
            let (sleds, symbols) = yaml_map::read(&encoding_rs::UTF_8.decode(&bytes).0)?;
            (sleds, symbols, None)
        };
        Ok(Self {
            sleds,
            symbols,
            binary,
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
    /// if their debug information is missing or cannot be read.
    pub fn symbols_with_locations(&self) -> Symbols {
        let mut symbols = self.symbols();
        if let Some(binary) = &self.binary
            && let Ok(data) = binary.open()
        {
            elf::add_locations(&data, &binary.path, &self.sleds, &mut symbols);
        }
        symbols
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
