//! Calls, events and gaps as slices.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fdr_format::{Arguments, FunctionRecord};
use fdr_indexer::{Call, CallStatus, Entry};

use super::compact::compact;
use super::packet::{Edge, Event, Key, Table, event, intern_text};
use super::tracks::{Lane, Tracks};
use crate::text::event_name;
use crate::timeline::{ThreadKey, Timeline, TimelineSink};

/// The size in a log of an argument, or of an event's header.
const METADATA_BYTES: usize = 16;

pub(super) fn intern_labels(timeline: &Timeline<'_>, out: &mut Vec<u8>) {
    for (label, id) in timeline.labels().zip(1..) {
        intern_text(out, Table::EventNames, id, &label);
    }
}

pub(super) struct Calls<'a> {
    tracks: &'a Tracks,
    track: u64,
    gaps: Option<u64>,
    /// A lower bound on the bytes that the part's records so far take in the log.
    log_bytes: usize,
}

impl<'a> Calls<'a> {
    pub(super) fn new(tracks: &'a Tracks) -> Self {
        Self {
            tracks,
            track: 0,
            gaps: None,
            log_bytes: 0,
        }
    }
}

impl TimelineSink for Calls<'_> {
    const DRAWS_GAPS: bool = true;
    const DRAWS_WAITS: bool = true;

    fn begin_thread(&mut self, thread: ThreadKey, _: bool) {
        (self.track, self.gaps) = (self.tracks.of_thread(thread), None);
    }

    #[inline(always)]
    fn open(&mut self, label: u32, time: u64, entry: &Entry<'_>, out: &mut Vec<u8>) {
        self.log_bytes += FunctionRecord::SIZE;
        event(out, self.track, Edge::Begin, time, |slice| {
            slice.interned_name(u64::from(label) + 1);
            if !entry.arguments.is_empty() {
                self.log_bytes += METADATA_BYTES;
                add_arguments(slice, entry.arguments);
            }
        });
    }

    #[inline(always)]
    fn close(&mut self, _: u32, time: u64, call: &Call<'_>, out: &mut Vec<u8>) {
        event(out, self.track, Edge::End, time, |slice| {
            if call.status != CallStatus::Complete || call.cut_short {
                add_marks(slice, call.status, call.uncertain_parent, call.cut_short);
            } else {
                self.log_bytes += FunctionRecord::SIZE;
            }
        });
    }

    fn event(&mut self, time: u64, kind: Option<u16>, payload: &[u8], out: &mut Vec<u8>) {
        self.log_bytes += METADATA_BYTES + payload.len();
        event(out, self.track, Edge::Instant, time, |mark| {
            mark.name(event_name(payload));
            if let Some(kind) = kind {
                mark.number(Key::Type, kind.into());
            }
            match str::from_utf8(payload) {
                Ok(text) => mark.text(Key::Data, text),
                Err(_) => mark.text(Key::DataBase64, &STANDARD.encode(payload)),
            };
        });
    }

    fn gap(&mut self, start: u64, end: u64, out: &mut Vec<u8>) {
        let lane = *self
            .gaps
            .get_or_insert_with(|| self.tracks.open(self.track, Lane::Gaps, out));
        event(out, lane, Edge::Begin, start, |gap| _ = gap.name("gap"));
        event(out, lane, Edge::End, end, |_| {});
    }

    fn end_part(&mut self, out: &mut Vec<u8>) {
        compact(out, std::mem::take(&mut self.log_bytes));
    }
}

#[inline(never)]
fn add_arguments(slice: &mut Event<'_>, arguments: Arguments<'_>) {
    for (index, value) in arguments.iter().enumerate() {
        match index {
            0 => slice.number(Key::Arg0, value),
            _ => slice.named_number(&format!("arg{index}"), value),
        };
    }
}

#[cold]
fn add_marks(slice: &mut Event<'_>, status: CallStatus, uncertain_parent: bool, cut_short: bool) {
    if status != CallStatus::Complete {
        slice.text(Key::Status, status.name());
    }
    slice
        .flag(Key::UncertainParent, uncertain_parent)
        .flag(Key::CutShort, cut_short);
}
