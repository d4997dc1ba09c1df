//! The definition of FDR records, in nom.

use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::cond;
use nom::number::complete::{le_i32, le_u16, le_u32, le_u64, u8 as byte};

use crate::error::{ParseError, or_truncated};
use crate::record::{EventTime, FunctionKind, FunctionRecord, Record, Wallclock};

impl<'a> Record<'a> {
    /// Parses the record that `input` starts with. It is [`Record::size`] bytes long.
    ///
    /// `offset` is where `input` lies in its file, for errors. Eight zero bytes would spell an entry
    /// of function 0, which no runtime writes; they are an error, because they mark damage.
    pub fn parse(input: &'a [u8], offset: u64, version: u16) -> Result<Self, ParseError> {
        let (rest, tag) = or_truncated(byte(input), offset)?;
        if tag & 1 == 0 {
            return function(input, offset).map(Self::Function);
        }
        let (rest, fields) = or_truncated(take(Self::METADATA_SIZE - 1).parse(rest), offset)?;
        let payload = |size: i32| {
            let size =
                usize::try_from(size).map_err(|_| ParseError::NegativeSize { offset, size })?;
            or_truncated(take(size).parse(rest), offset).map(|(_, payload)| payload)
        };
        let kind = tag >> 1;
        let record = match (kind, version) {
            (0, _) => le_u32.map(|tid| Self::NewBuffer { tid }).parse(fields),
            (1, 1) => return Ok(Self::EndOfBuffer),
            (2, _) => (le_u16, le_u64)
                .map(|(cpu, tick)| Self::NewCpu { cpu, tick })
                .parse(fields),
            (3, _) => le_u64.map(|tick| Self::TscWrap { tick }).parse(fields),
            (4, _) => (le_u64, le_u32)
                .map(|(seconds, microseconds)| {
                    Self::Wallclock(Wallclock {
                        seconds,
                        microseconds,
                    })
                })
                .parse(fields),
            (5, 5..) => {
                let (_, (size, delta)) = or_truncated((le_i32, le_i32).parse(fields), offset)?;
                return Ok(Self::CustomEvent {
                    time: EventTime::Delta(delta),
                    payload: payload(size)?,
                });
            }
            (5, _) => {
                let fields = (le_i32, le_u64, cond(version == 4, le_u16)).parse(fields);
                let (_, (size, tick, cpu)) = or_truncated(fields, offset)?;
                return Ok(Self::CustomEvent {
                    time: EventTime::Absolute { tick, cpu },
                    payload: payload(size)?,
                });
            }
            (6, _) => le_u64
                .map(|value| Self::CallArgument { value })
                .parse(fields),
            (7, 2..) => le_u64
                .map(|size| Self::BufferExtents { size })
                .parse(fields),
            (8, 5..) => {
                let (_, (size, delta, event_type)) =
                    or_truncated((le_i32, le_i32, le_u16).parse(fields), offset)?;
                return Ok(Self::TypedEvent {
                    delta,
                    event_type,
                    payload: payload(size)?,
                });
            }
            (9, 3..) => le_u32.map(|pid| Self::Pid { pid }).parse(fields),
            (1 | 7..=9, _) => {
                return Err(ParseError::KindNotInVersion {
                    offset,
                    kind,
                    version,
                });
            }
            _ => {
                return Err(ParseError::UnknownKind {
                    offset,
                    kind: kind.into(),
                });
            }
        };
        or_truncated(record, offset).map(|(_, record)| record)
    }
}

fn function(input: &[u8], offset: u64) -> Result<FunctionRecord, ParseError> {
    let (_, (word, delta)) = or_truncated((le_u32, le_u32).parse(input), offset)?;
    if (word, delta) == (0, 0) {
        return Err(ParseError::Zeros { offset });
    }
    let code = word >> 1 & 7;
    let kind = FunctionKind::from_code(code).ok_or(ParseError::UnknownKind {
        offset,
        kind: code as u16,
    })?;
    Ok(FunctionRecord {
        kind,
        id: word >> 4,
        delta,
    })
}
