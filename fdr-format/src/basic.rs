//! The records of basic mode.

use byteorder::{ByteOrder, LE};
use nom::Parser;
use nom::bytes::complete::take;
use nom::number::complete::{le_u16, le_u32, le_u64, u8 as byte};

use crate::error::{ParseError, or_truncated};
use crate::record::FunctionKind;

/// One record of a basic-mode log. The pid is 0 before version 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum BasicRecord {
    /// An entry or exit of function `id`, at `tick`.
    Function {
        kind: FunctionKind,
        id: u32,
        cpu: u8,
        tick: u64,
        tid: u32,
        pid: u32,
    },
    /// An argument of the thread's last entry, which was of function `id`.
    Argument {
        id: u32,
        tid: u32,
        pid: u32,
        value: u64,
    },
}

impl BasicRecord {
    /// The size of every record in bytes.
    pub const SIZE: usize = 32;

    /// Parses the record that `input` starts with. `offset` is where that lies in its file.
    #[inline]
    pub fn parse(input: &[u8], offset: u64, version: u16) -> Result<Self, ParseError> {
        let (_, bytes) = or_truncated(take(Self::SIZE).parse(input), offset)?;
        let (fields, (record_type, cpu, code, id)) =
            or_truncated((le_u16, byte, byte, le_u32).parse(bytes), offset)?;
        let known = |pid| if version >= 3 { pid } else { 0 };
        match record_type {
            0 if bytes == [0; Self::SIZE] => Err(ParseError::Zeros { offset }),
            0 => {
                let (_, (tick, tid, pid)) =
                    or_truncated((le_u64, le_u32, le_u32).parse(fields), offset)?;
                let unknown = ParseError::UnknownKind {
                    offset,
                    kind: code.into(),
                };
                let kind = FunctionKind::from_code(code.into()).ok_or(unknown)?;
                Ok(Self::Function {
                    kind,
                    id,
                    cpu,
                    tick,
                    tid,
                    pid: known(pid),
                })
            }
            1 => {
                let (_, (tid, pid, value)) =
                    or_truncated((le_u32, le_u32, le_u64).parse(fields), offset)?;
                Ok(Self::Argument {
                    id,
                    tid,
                    pid: known(pid),
                    value,
                })
            }
            kind => Err(ParseError::UnknownKind { offset, kind }),
        }
    }

    /// The encoded record, with zeros for padding.
    #[inline]
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        match *self {
            Self::Function {
                kind,
                id,
                cpu,
                tick,
                tid,
                pid,
            } => {
                bytes[2] = cpu;
                bytes[3] = kind as u8;
                LE::write_u32(&mut bytes[4..], id);
                LE::write_u64(&mut bytes[8..], tick);
                LE::write_u32(&mut bytes[16..], tid);
                LE::write_u32(&mut bytes[20..], pid);
            }
            Self::Argument {
                id,
                tid,
                pid,
                value,
            } => {
                LE::write_u16(&mut bytes, 1);
                LE::write_u32(&mut bytes[4..], id);
                LE::write_u32(&mut bytes[8..], tid);
                LE::write_u32(&mut bytes[12..], pid);
                LE::write_u64(&mut bytes[16..], value);
            }
        }
        bytes
    }
}
