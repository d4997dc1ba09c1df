//! The packets that traces are made of. Field numbers are those of `perfetto_trace.proto`.

use crate::protobuf::Fields;

/// Fields of `TracePacket`.
const TIMESTAMP: u32 = 8;
const SEQUENCE_ID: u32 = 10;
const TRACK_EVENT: u32 = 11;
const INTERNED_DATA: u32 = 12;
const SEQUENCE_FLAGS: u32 = 13;
const FIRST_ON_SEQUENCE: u32 = 87;

/// `TracePacket.SequenceFlags`.
const STATE_CLEARED: u64 = 1;
const NEEDS_STATE: u64 = 2;

/// Fields of `TrackEvent`.
const ANNOTATIONS: u32 = 4;
const TYPE: u32 = 9;
const NAME_ID: u32 = 10;
const TRACK: u32 = 11;
const NAME: u32 = 23;
const FLOW_IDS: u32 = 47;
const TERMINATING_FLOW_IDS: u32 = 48;

/// `TrackEvent.Type`.
#[derive(Clone, Copy)]
pub(super) enum Edge {
    Begin = 1,
    End = 2,
    Instant = 3,
}

/// The fields of `InternedData`. In each, ids start at 1.
#[derive(Clone, Copy)]
pub(super) enum Table {
    EventNames = 2,
    Keys = 3,
    FunctionNames = 5,
    Frames = 6,
    Callstacks = 7,
    MappingPaths = 17,
    Mappings = 19,
    Strings = 29,
}

/// The interned names of annotations.
#[derive(Clone, Copy)]
pub(super) enum Key {
    Arg0 = 1,
    Status,
    UncertainParent,
    CutShort,
    Type,
    Data,
    DataBase64,
    Kind,
    Weight,
    Bytes,
    CpuTime,
    Class,
    Stack,
    MissingPhases,
}

const KEYS: [(Key, &str); 14] = [
    (Key::Arg0, "arg0"),
    (Key::Status, "status"),
    (Key::UncertainParent, "uncertain_parent"),
    (Key::CutShort, "cut_short"),
    (Key::Type, "type"),
    (Key::Data, "data"),
    (Key::DataBase64, "data_base64"),
    (Key::Kind, "kind"),
    (Key::Weight, "weight"),
    (Key::Bytes, "bytes"),
    (Key::CpuTime, "cpu_ns"),
    (Key::Class, "class"),
    (Key::Stack, "stack"),
    (Key::MissingPhases, "missing_phases"),
];

#[inline(always)]
pub(super) fn packet(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    out.message(1, |packet| fill(packet.integer(SEQUENCE_ID, 1)));
}

/// A packet that has a time, and a message in `field`. `fill` says whether it used an interned id.
///
/// Only such a packet is flagged, which keeps the ends of calls short.
#[inline(always)]
pub(super) fn timed(
    out: &mut Vec<u8>,
    time: u64,
    field: u32,
    fill: impl FnOnce(&mut Vec<u8>) -> bool,
) {
    packet(out, |packet| {
        let mut uses_interned = false;
        packet
            .integer(TIMESTAMP, time)
            .message(field, |message| uses_interned = fill(message));
        if uses_interned {
            packet.integer(SEQUENCE_FLAGS, NEEDS_STATE);
        }
    });
}

pub(super) fn begin_sequence(out: &mut Vec<u8>) {
    packet(out, |packet| {
        packet
            .integer(SEQUENCE_FLAGS, STATE_CLEARED)
            .integer(FIRST_ON_SEQUENCE, 1);
    });
    for (key, name) in KEYS {
        intern_text(out, Table::Keys, key as u64, name);
    }
}

/// Adds an item to a table. `fill` writes all its fields but the id.
pub(super) fn intern(out: &mut Vec<u8>, table: Table, id: u64, fill: impl FnOnce(&mut Vec<u8>)) {
    packet(out, |packet| {
        // An item adds to the state, and may name others by their ids.
        packet.integer(SEQUENCE_FLAGS, NEEDS_STATE);
        packet.message(INTERNED_DATA, |data| {
            data.message(table as u32, |item| fill(item.integer(1, id)));
        });
    });
}

pub(super) fn intern_text(out: &mut Vec<u8>, table: Table, id: u64, text: &str) {
    intern(out, table, id, |item| _ = item.bytes(2, text));
}

/// One edge of a slice, to which `fill` adds a name and annotations.
#[inline(always)]
pub(super) fn event(
    out: &mut Vec<u8>,
    track: u64,
    edge: Edge,
    time: u64,
    fill: impl FnOnce(&mut Event<'_>),
) {
    timed(out, time, TRACK_EVENT, |fields| {
        fields.integer(TYPE, edge as u64).integer(TRACK, track);
        let mut event = Event {
            fields,
            uses_interned: false,
        };
        fill(&mut event);
        event.uses_interned
    });
}

/// The inside of a `TrackEvent`.
pub(super) struct Event<'a> {
    fields: &'a mut Vec<u8>,
    uses_interned: bool,
}

impl Event<'_> {
    /// `id` is in [`Table::EventNames`].
    #[inline(always)]
    pub(super) fn interned_name(&mut self, id: u64) -> &mut Self {
        self.uses_interned = true;
        self.fields.integer(NAME_ID, id);
        self
    }

    pub(super) fn name(&mut self, name: &str) -> &mut Self {
        self.fields.bytes(NAME, name);
        self
    }

    fn annotate(&mut self, key: Key, value: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        self.uses_interned = true;
        self.fields
            .message(ANNOTATIONS, |pair| value(pair.integer(1, key as u64)));
        self
    }

    /// Adds nothing unless `is_set`.
    pub(super) fn flag(&mut self, key: Key, is_set: bool) -> &mut Self {
        if is_set {
            self.annotate(key, |pair| _ = pair.integer(2, 1));
        }
        self
    }

    pub(super) fn number(&mut self, key: Key, value: u64) -> &mut Self {
        self.annotate(key, |pair| _ = pair.integer(3, value))
    }

    /// A number whose name is not interned.
    pub(super) fn named_number(&mut self, name: &str, value: u64) -> &mut Self {
        self.fields.message(ANNOTATIONS, |pair| {
            pair.bytes(10, name).integer(3, value);
        });
        self
    }

    /// A text whose name is not interned.
    pub(super) fn named_text(&mut self, name: &str, text: &str) -> &mut Self {
        self.fields.message(ANNOTATIONS, |pair| {
            pair.bytes(10, name).bytes(6, text);
        });
        self
    }

    pub(super) fn begin_flow(&mut self, id: u64) -> &mut Self {
        self.fields.fixed64(FLOW_IDS, id);
        self
    }

    pub(super) fn end_flow(&mut self, id: u64) -> &mut Self {
        self.fields.fixed64(TERMINATING_FLOW_IDS, id);
        self
    }

    pub(super) fn text(&mut self, key: Key, text: &str) -> &mut Self {
        self.annotate(key, |pair| _ = pair.bytes(6, text))
    }

    /// A list of ids in [`Table::Strings`].
    pub(super) fn interned_texts(&mut self, key: Key, ids: impl Iterator<Item = u64>) -> &mut Self {
        self.annotate(key, |pair| {
            ids.for_each(|id| _ = pair.message(12, |item| _ = item.integer(17, id)));
        })
    }
}
