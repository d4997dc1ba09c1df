//! Appends numbers and strings to a buffer, and remembers text that recurs.

use std::hash::Hash;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustc_hash::FxHashMap;

/// Chains pieces of output. Much faster than `write!`.
pub(crate) trait Text {
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self;

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    fn numbers(&mut self, numbers: impl Iterator<Item = u64>, separator: &str) -> &mut Self {
        for (index, number) in numbers.enumerate() {
            self.text(if index == 0 { "" } else { separator })
                .number(number);
        }
        self
    }

    fn base64(&mut self, bytes: &[u8]) -> &mut Self {
        self.text(STANDARD.encode(bytes))
    }

    fn json_string(&mut self, string: &str) -> &mut Self {
        self.text(serde_json::Value::from(string).to_string())
    }

    /// A JSON member: `data` for UTF-8, and `data_base64` for anything else.
    fn json_payload(&mut self, payload: &[u8]) -> &mut Self {
        match str::from_utf8(payload) {
            Ok(text) => self.text("\"data\":").json_string(text),
            Err(_) => self.text("\"data_base64\":\"").base64(payload).text("\""),
        }
    }
}

impl Text for Vec<u8> {
    #[inline]
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(text.as_ref());
        self
    }
}

/// What a viewer calls a user's event: the start of its text.
pub(crate) fn event_name(payload: &[u8]) -> &str {
    const MAX_BYTES: usize = 64;
    let text = str::from_utf8(payload).ok().filter(|text| !text.is_empty());
    text.map_or("event", |text| &text[..text.floor_char_boundary(MAX_BYTES)])
}

/// Caches text by key, such as a function's escaped name. It is emptied when it grows large.
pub(crate) struct TextCache<K> {
    places: FxHashMap<K, (u32, u32)>,
    text: Vec<u8>,
}

impl<K: Hash + Eq> TextCache<K> {
    const MAX_BYTES: usize = 4 << 20;

    pub(crate) fn new() -> Self {
        Self {
            places: FxHashMap::default(),
            text: Vec::new(),
        }
    }

    /// The text for `key`, which `make` appends if it is not known.
    #[inline]
    pub(crate) fn get(&mut self, key: K, make: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        match self.places.get(&key) {
            Some(&(start, end)) => &self.text[start as usize..end as usize],
            None => self.insert(key, make),
        }
    }

    #[cold]
    fn insert(&mut self, key: K, make: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        if self.text.len() > Self::MAX_BYTES {
            self.places.clear();
            self.text.clear();
        }
        let start = self.text.len();
        make(&mut self.text);
        self.places
            .insert(key, (start as u32, self.text.len() as u32));
        &self.text[start..]
    }
}

/// What the text of an entry or exit without arguments depends on, apart from its time.
pub(crate) type EventKey = (u64, u64);

/// `None` for the other events, which are too varied to remember.
#[inline]
pub(crate) fn event_key(event: &fdr_indexer::Event<'_>) -> Option<EventKey> {
    let fdr_indexer::EventKind::Function {
        kind, arguments, ..
    } = event.kind
    else {
        return None;
    };
    let what = u64::from(event.function) | (kind as u64) << 32 | u64::from(event.cpu) << 40;
    arguments
        .is_empty()
        .then_some((what, u64::from(event.pid) << 32 | u64::from(event.tid)))
}
