//! The definition of the extensions, in nom.

use nom::Parser;
use nom::combinator::{complete, opt};
use nom::multi::length_data;
use nom::number::complete::{le_u16, le_u32, le_u64};

use super::{
    BlockStart, Extension, ExtensionError, Frame, MAGIC, Phase, Sample, SideKind, SpanEnd, Stretch,
    VERSION, Wait, Wake, kind,
};
use crate::arguments::Arguments;
use crate::error::Fields;
use crate::record::FunctionKind;

fn bytes(input: &[u8]) -> Fields<'_, &[u8]> {
    length_data(le_u32).parse(input)
}

impl<'a> Extension<'a> {
    /// Parses a custom event's payload; `None` if it does not start with [`MAGIC`].
    ///
    /// Bytes after the known fields are ignored, so that later releases can add some.
    pub fn parse(payload: &'a [u8]) -> Option<Result<Self, ExtensionError>> {
        payload.strip_prefix(&MAGIC).map(Self::after_magic)
    }

    fn after_magic(input: &'a [u8]) -> Result<Self, ExtensionError> {
        let head: Fields<'a, _> = (le_u16, le_u16).parse(input);
        let (input, (version, kind)) = head.map_err(|_| ExtensionError::Malformed)?;
        let parsed = match (version, kind) {
            (VERSION, kind::BLOCK_START) => BlockStart::parse.map(Self::BlockStart).parse(input),
            (VERSION, kind::USER_EVENT) => (le_u32, bytes)
                .map(|(event_type, payload)| Self::UserEvent {
                    event_type: event_type.try_into().ok(),
                    payload,
                })
                .parse(input),
            (VERSION, kind::UNWOUND) => le_u32.map(|frames| Self::Unwound { frames }).parse(input),
            (VERSION, kind::DROPPED) => (le_u64, le_u32)
                .map(|(events, flags)| Self::Dropped {
                    events,
                    gap: flags & 1 != 0,
                })
                .parse(input),
            (VERSION, kind::WIDE_FUNCTION) => {
                let values = length_data(le_u32.map(|count| (count as usize).saturating_mul(8)));
                (le_u32.map_opt(FunctionKind::from_code), le_u32, values)
                    .map(|(kind, id, values): (_, _, &'a [u8])| Self::WideFunction {
                        kind,
                        id,
                        arguments: Arguments::packed(values.as_chunks().0),
                    })
                    .parse(input)
            }
            (VERSION, kind::LOG_START) => (le_u64, le_u64, bytes)
                .map(|(tick, unix_nanoseconds, reason)| Self::LogStart {
                    tick,
                    unix_nanoseconds,
                    reason,
                })
                .parse(input),
            (VERSION, kind::FUNCTION_NAME) => (le_u32, le_u32, bytes, bytes, opt(complete(bytes)))
                .map(|(id, line, name, file, build_id)| match build_id {
                    Some(build_id @ [_, ..]) if file.is_empty() => {
                        Self::StrippedFunction { id, name, build_id }
                    }
                    _ => Self::FunctionName {
                        id,
                        line,
                        name,
                        file,
                    },
                })
                .parse(input),
            (VERSION, kind::THREAD_NAME) => (le_u32, le_u32, le_u64, bytes)
                .map(|(pid, tid, incarnation, name)| Self::ThreadName {
                    pid,
                    tid,
                    incarnation,
                    name,
                })
                .parse(input),
            (VERSION, kind::LOG_END) => (le_u64, le_u64, le_u64)
                .map(
                    |(overwritten_events, dropped_events, dropped_names)| Self::LogEnd {
                        overwritten_events,
                        dropped_events,
                        dropped_names,
                    },
                )
                .parse(input),
            (VERSION, kind::TRIGGER) => (
                (le_u32, le_u32, le_u64),
                (le_u32, le_u32),
                (le_u64, le_u64, le_u64),
            )
                .map(
                    |(
                        (pid, tid, incarnation),
                        (id, flags),
                        (start_tick, end_tick, limit_ticks),
                    )| {
                        Self::Trigger {
                            pid,
                            tid,
                            incarnation,
                            id,
                            cut_short: flags & 1 != 0,
                            start_tick,
                            end_tick,
                            limit_ticks,
                        }
                        .unfinished_if(flags & 2 != 0)
                    },
                )
                .parse(input),
            (VERSION, kind::EVENT_COST) => le_u64
                .map(|milliticks| Self::EventCost { milliticks })
                .parse(input),
            (VERSION, kind::MISSED_TRIGGERS) => le_u64
                .map(|count| Self::MissedTriggers { count })
                .parse(input),
            (VERSION, kind::FUNCTION_OFF) => (le_u32, le_u32, le_u64, le_u64)
                .map(|(id, reason, from_tick, to_tick)| Self::FunctionOff {
                    id,
                    reason: super::OffReason::from_code(reason),
                    from_tick,
                    to_tick,
                })
                .parse(input),
            (VERSION, kind::RECORD_FILTER) => (le_u64, bytes, bytes)
                .map(|(min_duration_ns, only, skip)| Self::RecordFilter {
                    min_duration_ns,
                    only,
                    skip,
                })
                .parse(input),
            (VERSION, kind::MODULE) => (le_u16, bytes, bytes)
                .map(|(id, build_id, path)| Self::Module { id, build_id, path })
                .parse(input),
            (VERSION, kind::CODE_NAME) => (le_u64, le_u64, bytes)
                .map(|(start, size, name)| Self::CodeName {
                    start: Frame::from_bytes(start.to_le_bytes()),
                    size,
                    name,
                })
                .parse(input),
            (VERSION, kind::SAMPLE) => Sample::parse.map(Self::Sample).parse(input),
            (VERSION, kind::PHASE) => Phase::parse.map(Self::Phase).parse(input),
            (VERSION, kind::STRETCH) => Stretch::parse.map(Self::Stretch).parse(input),
            (VERSION, kind::STRETCH_WITH_SLACK) => {
                Stretch::parse_with_slack.map(Self::Stretch).parse(input)
            }
            (VERSION, kind::WAIT) => Wait::parse.map(Self::Wait).parse(input),
            (VERSION, kind::WAKE) => Wake::parse.map(Self::Wake).parse(input),
            (VERSION, kind::SPAN_END) => SpanEnd::parse.map(Self::SpanEnd).parse(input),
            (VERSION, kind::DROPPED_FOR_RULE) => (le_u32.map_opt(SideKind::from_code))
                .map(|kind| Self::DroppedForRule { kind })
                .parse(input),
            (VERSION, kind::LOST) => (le_u32.map_opt(SideKind::from_code), le_u64, le_u64)
                .map(|(kind, overwritten, dropped)| Self::Lost {
                    kind,
                    overwritten,
                    dropped,
                })
                .parse(input),
            _ => return Err(ExtensionError::Unknown { version, kind }),
        };
        parsed
            .map(|(_, extension)| extension)
            .map_err(|_| ExtensionError::Malformed)
    }
}
