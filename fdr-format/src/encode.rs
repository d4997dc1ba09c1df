//! FDR records to bytes: the inverse of `parse`.

use byteorder::{ByteOrder, LE};

use crate::record::{EventTime, FunctionRecord, Record};

impl FunctionRecord {
    /// The encoded record. Only the low 28 bits of the id are kept, as in LLVM.
    #[inline]
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        LE::write_u32(&mut bytes, self.id << 4 | (self.kind as u32) << 1);
        LE::write_u32(&mut bytes[4..], self.delta);
        bytes
    }
}

impl Record<'_> {
    /// Appends the record to `out`, with zeros for padding. A payload must be shorter than 2 GiB.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut bytes = [0; Self::METADATA_SIZE];
        bytes[0] = self.kind().tag();
        let fields = &mut bytes[1..];
        let mut tail: &[u8] = &[];
        match *self {
            Self::Function(record) => return out.extend_from_slice(&record.to_bytes()),
            Self::BufferExtents { size: value }
            | Self::TscWrap { tick: value }
            | Self::CallArgument { value } => {
                LE::write_u64(fields, value);
            }
            Self::NewBuffer { tid: id } | Self::Pid { pid: id } => LE::write_u32(fields, id),
            Self::Wallclock(time) => {
                LE::write_u64(fields, time.seconds);
                LE::write_u32(&mut fields[8..], time.microseconds);
            }
            Self::NewCpu { cpu, tick } => {
                LE::write_u16(fields, cpu);
                LE::write_u64(&mut fields[2..], tick);
            }
            Self::CustomEvent { time, payload } => {
                LE::write_u32(fields, payload.len() as u32);
                match time {
                    EventTime::Delta(delta) => LE::write_i32(&mut fields[4..], delta),
                    EventTime::Absolute { tick, cpu } => {
                        LE::write_u64(&mut fields[4..], tick);
                        LE::write_u16(&mut fields[12..], cpu.unwrap_or(0));
                    }
                }
                tail = payload;
            }
            Self::TypedEvent {
                delta,
                event_type,
                payload,
            } => {
                LE::write_u32(fields, payload.len() as u32);
                LE::write_i32(&mut fields[4..], delta);
                LE::write_u16(&mut fields[8..], event_type);
                tail = payload;
            }
            Self::EndOfBuffer => {}
        }
        out.extend_from_slice(&bytes);
        out.extend_from_slice(tail);
    }
}
