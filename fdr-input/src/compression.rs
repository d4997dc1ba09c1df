//! Detects and decompresses gzip and zstd.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::rc::Rc;

/// Empty members and skippable frames could go on for ever. A real block is far smaller than this.
const MAX_INPUT_WITHOUT_OUTPUT: u64 = 4 << 20;
const CHUNK_LEN: usize = 64 << 10;

/// A compression format that inputs may come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// One or more gzip members.
    Gzip,
    /// One or more zstd frames.
    Zstd,
}

impl Compression {
    /// The format of the data that starts with these bytes, of which four are enough.
    pub fn detect(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The name of the format, and of its usual program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    /// The compression ratio above which input counts as a decompression bomb. Real logs and maps stay far below.
    ///
    /// gzip cannot get much beyond 250 on anything but a run of one byte, however often the rest repeats.
    pub fn highest_ratio(self) -> u64 {
        match self {
            Self::Gzip => 150,
            Self::Zstd => 500,
        }
    }

    /// A reader that decompresses `compressed`.
    pub fn decoder<'a>(self, compressed: impl Read + 'a) -> io::Result<Decoder<'a>> {
        let counts = Rc::<Counts>::default();
        let input =
            BufReader::with_capacity(CHUNK_LEN, CountingReader(compressed, Rc::clone(&counts)));
        let content: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            // It refuses a window above 128 MiB, as the `zstd` program does.
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        };
        Ok(Decoder { content, counts })
    }
}

/// A reader of decompressed data.
pub struct Decoder<'a> {
    content: Box<dyn Read + 'a>,
    counts: Rc<Counts>,
}

impl Decoder<'_> {
    /// How much of the compressed data has been read.
    pub fn consumed(&self) -> u64 {
        self.counts.consumed.get()
    }
}

impl Read for Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.counts.before_this_read.set(self.consumed());
        self.content.read(buffer).map_err(|error| {
            if !error.to_string().contains("requires too much memory") {
                return error;
            }
            let message =
                "its window is beyond the limit of 128 MiB; unpack it with `zstd -d --long=31`";
            io::Error::new(io::ErrorKind::Unsupported, message)
        })
    }
}

#[derive(Default)]
struct Counts {
    consumed: Cell<u64>,
    before_this_read: Cell<u64>,
}

struct CountingReader<R>(R, Rc<Counts>);

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, counts) = self;
        if counts.consumed.get() - counts.before_this_read.get() > MAX_INPUT_WITHOUT_OUTPUT {
            let message = format!(
                "more than {} MiB in a row stand for nothing",
                MAX_INPUT_WITHOUT_OUTPUT >> 20
            );
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        let len = input.read(buffer)?;
        counts.consumed.update(|consumed| consumed + len as u64);
        Ok(len)
    }
}

/// Expands an ELF section that is compressed with zlib.
pub fn zlib_section(stored: &[u8]) -> Box<dyn Read + '_> {
    Box::new(flate2::bufread::ZlibDecoder::new(stored))
}

/// Expands an ELF section that is compressed with zstd.
pub fn zstd_section(stored: &[u8]) -> io::Result<Box<dyn Read + '_>> {
    Ok(Box::new(zstd::Decoder::with_buffer(stored)?))
}
