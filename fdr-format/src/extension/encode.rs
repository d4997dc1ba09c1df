//! Extensions to bytes: the inverse of `parse`.

use super::{Extension, MAGIC, VERSION, kind};

/// Appends one extension's fields.
struct Payload<'a>(&'a mut Vec<u8>);

impl<'a> Payload<'a> {
    fn begin(out: &'a mut Vec<u8>, kind: u16) -> Self {
        Self(out)
            .put(&MAGIC)
            .put(&VERSION.to_le_bytes())
            .put(&kind.to_le_bytes())
    }

    fn put(self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u32(self, value: u32) -> Self {
        self.put(&value.to_le_bytes())
    }

    fn u64(self, value: u64) -> Self {
        self.put(&value.to_le_bytes())
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        self.u32(bytes.len() as u32).put(bytes)
    }
}

impl Extension<'_> {
    /// Appends the payload to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::BlockStart(start) => {
                let payload = Payload::begin(out, kind::BLOCK_START);
                start.encode(payload.0);
                payload
            }
            Self::UserEvent {
                event_type,
                payload,
            } => Payload::begin(out, kind::USER_EVENT)
                .u32(event_type.map_or(u32::MAX, u32::from))
                .bytes(payload),
            Self::Unwound { frames } => Payload::begin(out, kind::UNWOUND).u32(frames),
            Self::Dropped { events, gap } => Payload::begin(out, kind::DROPPED)
                .u64(events)
                .u32(gap.into()),
            Self::WideFunction {
                kind,
                id,
                arguments,
            } => {
                let head = Payload::begin(out, kind::WIDE_FUNCTION)
                    .u32(kind as u32)
                    .u32(id)
                    .u32(arguments.iter().len() as u32);
                arguments.iter().fold(head, Payload::u64)
            }
            Self::LogStart {
                tick,
                unix_nanoseconds,
                reason,
            } => Payload::begin(out, kind::LOG_START)
                .u64(tick)
                .u64(unix_nanoseconds)
                .bytes(reason),
            Self::FunctionName {
                id,
                line,
                name,
                file,
            } => Payload::begin(out, kind::FUNCTION_NAME)
                .u32(id)
                .u32(line)
                .bytes(name)
                .bytes(file),
            Self::StrippedFunction { id, name, build_id } => {
                Payload::begin(out, kind::FUNCTION_NAME)
                    .u32(id)
                    .u32(0)
                    .bytes(name)
                    .bytes(b"")
                    .bytes(build_id)
            }
            Self::ThreadName {
                pid,
                tid,
                incarnation,
                name,
            } => Payload::begin(out, kind::THREAD_NAME)
                .u32(pid)
                .u32(tid)
                .u64(incarnation)
                .bytes(name),
            Self::LogEnd {
                overwritten_events,
                dropped_events,
                dropped_names,
            } => Payload::begin(out, kind::LOG_END)
                .u64(overwritten_events)
                .u64(dropped_events)
                .u64(dropped_names),
            Self::Trigger {
                pid,
                tid,
                incarnation,
                id,
                cut_short,
                start_tick,
                end_tick,
                limit_ticks,
            }
            | Self::UnfinishedTrigger {
                pid,
                tid,
                incarnation,
                id,
                cut_short,
                start_tick,
                end_tick,
                limit_ticks,
            } => Payload::begin(out, kind::TRIGGER)
                .u32(pid)
                .u32(tid)
                .u64(incarnation)
                .u32(id)
                .u32(
                    u32::from(cut_short)
                        | u32::from(matches!(self, Self::UnfinishedTrigger { .. })) << 1,
                )
                .u64(start_tick)
                .u64(end_tick)
                .u64(limit_ticks),
            Self::EventCost { milliticks } => Payload::begin(out, kind::EVENT_COST).u64(milliticks),
            Self::MissedTriggers { count } => Payload::begin(out, kind::MISSED_TRIGGERS).u64(count),
            Self::FunctionOff {
                id,
                reason,
                from_tick,
                to_tick,
            } => Payload::begin(out, kind::FUNCTION_OFF)
                .u32(id)
                .u32(reason as u32)
                .u64(from_tick)
                .u64(to_tick),
            Self::RecordFilter {
                min_duration_ns,
                only,
                skip,
            } => Payload::begin(out, kind::RECORD_FILTER)
                .u64(min_duration_ns)
                .bytes(only)
                .bytes(skip),
            Self::Module { id, build_id, path } => Payload::begin(out, kind::MODULE)
                .put(&id.to_le_bytes())
                .bytes(build_id)
                .bytes(path),
            Self::CodeName { start, size, name } => Payload::begin(out, kind::CODE_NAME)
                .put(&start.to_bytes())
                .u64(size)
                .bytes(name),
            Self::Sample(sample) => {
                let payload = Payload::begin(out, kind::SAMPLE);
                sample.encode(payload.0);
                payload
            }
            Self::Phase(phase) => {
                let payload = Payload::begin(out, kind::PHASE);
                phase.encode(payload.0);
                payload
            }
            Self::Stretch(stretch) => {
                let payload = match stretch.slack_ticks {
                    0 => Payload::begin(out, kind::STRETCH),
                    _ => Payload::begin(out, kind::STRETCH_WITH_SLACK),
                };
                stretch.encode(payload.0);
                payload
            }
            Self::Wait(wait) => {
                let payload = Payload::begin(out, kind::WAIT);
                wait.encode(payload.0);
                payload
            }
            Self::Wake(wake) => {
                let payload = Payload::begin(out, kind::WAKE);
                wake.encode(payload.0);
                payload
            }
            Self::SpanEnd(span) => {
                let payload = Payload::begin(out, kind::SPAN_END);
                span.encode(payload.0);
                payload
            }
            Self::DroppedForRule { kind } => {
                Payload::begin(out, kind::DROPPED_FOR_RULE).u32(kind as u32)
            }
            Self::Lost {
                kind,
                overwritten,
                dropped,
            } => Payload::begin(out, kind::LOST)
                .u32(kind as u32)
                .u64(overwritten)
                .u64(dropped),
        };
    }
}
