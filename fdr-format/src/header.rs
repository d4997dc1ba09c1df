//! The 32 bytes that open every binary log.

use byteorder::{ByteOrder, LE};
use nom::Parser;
use nom::number::complete::{le_u16, le_u32, le_u64};

use crate::error::{ParseError, or_truncated};

/// Which of XRay's two record layouts a log uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Records of 32 bytes with absolute ticks, and no blocks.
    Basic = 0,
    /// Blocks of records with tick deltas.
    Fdr = 1,
}

/// A log's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// 1 to 5 in FDR mode, 1 to 3 in basic mode.
    pub version: u16,
    /// The layout of the records.
    pub mode: Mode,
    /// Whether the clock's rate is independent of the CPU's frequency.
    pub constant_tsc: bool,
    /// Whether the clock runs while the CPU sleeps.
    pub nonstop_tsc: bool,
    /// The clock's rate as the writer believed it, or 0.
    pub ticks_per_second: u64,
    /// The size of a buffer in FDR mode; 0 in basic mode.
    pub buffer_capacity: u64,
}

impl Header {
    /// The size of a header in bytes.
    pub const SIZE: usize = 32;

    /// The header of an FDR log with a constant, non-stop clock.
    pub fn fdr(version: u16, ticks_per_second: u64, buffer_capacity: u64) -> Self {
        let mode = Mode::Fdr;
        Self {
            version,
            mode,
            constant_tsc: true,
            nonstop_tsc: true,
            ticks_per_second,
            buffer_capacity,
        }
    }

    /// The header of a basic-mode log with a constant, non-stop clock.
    pub fn basic(version: u16, ticks_per_second: u64) -> Self {
        Self {
            mode: Mode::Basic,
            ..Self::fdr(version, ticks_per_second, 0)
        }
    }

    /// Parses the header at the start of `log`.
    pub fn parse(log: &[u8]) -> Result<Self, ParseError> {
        let fields = (le_u16, le_u16, le_u32, le_u64, le_u64, le_u64).parse(log);
        let (_, (version, mode, flags, ticks_per_second, capacity, _)) = or_truncated(fields, 0)?;
        let (header, newest) = match mode {
            0 => (Self::basic(version, ticks_per_second), 3),
            1 => (Self::fdr(version, ticks_per_second, capacity), 5),
            _ => return Err(ParseError::UnknownMode { mode }),
        };
        if !(1..=newest).contains(&version) {
            return Err(ParseError::UnsupportedVersion { version, newest });
        }
        Ok(Self {
            constant_tsc: flags & 1 != 0,
            nonstop_tsc: flags & 2 != 0,
            ..header
        })
    }

    /// The encoded header.
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        LE::write_u16(&mut bytes, self.version);
        LE::write_u16(&mut bytes[2..], self.mode as u16);
        LE::write_u32(
            &mut bytes[4..],
            u32::from(self.constant_tsc) | u32::from(self.nonstop_tsc) << 1,
        );
        LE::write_u64(&mut bytes[8..], self.ticks_per_second);
        LE::write_u64(&mut bytes[16..], self.buffer_capacity);
        bytes
    }
}
