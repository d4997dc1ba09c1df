//! Gathers rows, cell by cell, into batches of bounded size.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Batch, Column, Field, Strings, Type, Values};

/// A batch ends when it holds about this much.
const MAX_BYTES: usize = 16 << 20;

/// Takes each row's cells in the order of the fields, and then [`Self::end`].
pub(crate) struct Rows<'e> {
    fields: &'static [Field],
    columns: Vec<(Column, Dictionary)>,
    next_column: usize,
    rows: usize,
    /// The size of the words, lists and data.
    extra_bytes: usize,
    emit: &'e mut dyn FnMut(Batch),
}

/// The codes that a column's words have in this batch.
#[derive(Default)]
struct Dictionary {
    by_word: FxHashMap<String, i32>,
    by_key: FxHashMap<u32, i32>,
    last: Option<(u32, i32)>,
}

impl Dictionary {
    #[inline(always)]
    fn push<'w>(
        &mut self,
        texts: &mut Strings,
        key: u32,
        word: impl FnOnce() -> Cow<'w, str>,
        size: &mut usize,
    ) {
        let code = match self.last {
            Some((last, code)) if last == key => code,
            _ => match self.by_key.get(&key) {
                Some(&code) => code,
                None => {
                    let code = self.code(texts, &word(), size);
                    self.by_key.insert(key, code);
                    code
                }
            },
        };
        self.last = Some((key, code));
        texts.codes.push(code);
    }

    #[inline(never)]
    fn code(&mut self, texts: &mut Strings, word: &str, size: &mut usize) -> i32 {
        if let Some(&code) = self.by_word.get(word) {
            return code;
        }
        let code = texts.words.len() as i32;
        *size += 2 * (word.len() + 64);
        texts.words.push(word.to_owned());
        self.by_word.insert(word.to_owned(), code);
        code
    }
}

fn empty_columns(fields: &[Field]) -> Vec<(Column, Dictionary)> {
    let columns = fields.iter().map(|field| {
        let offsets = vec![0];
        let values = match field.kind {
            Type::Int => Values::Int(Vec::new()),
            Type::Bool => Values::Bool(Vec::new()),
            Type::Text => Values::Text(Strings::default()),
            Type::Bytes => Values::Bytes {
                offsets,
                items: Vec::new(),
            },
            Type::IntList => Values::IntList {
                offsets,
                items: Vec::new(),
            },
            Type::TextList => Values::TextList {
                offsets,
                items: Strings::default(),
            },
        };
        let valid = field.nullable.then(Vec::new);
        (Column { values, valid }, Dictionary::default())
    });
    columns.collect()
}

#[cold]
fn mismatch() -> ! {
    unreachable!("a cell has the type of its field")
}

impl<'e> Rows<'e> {
    pub(super) fn new(fields: &'static [Field], emit: &'e mut dyn FnMut(Batch)) -> Self {
        Self {
            fields,
            columns: empty_columns(fields),
            next_column: 0,
            rows: 0,
            extra_bytes: 0,
            emit,
        }
    }

    /// Call this between logs, since the same key may stand for another string in the next one.
    #[cfg(feature = "parquet")]
    pub(crate) fn forget_keys(&mut self) {
        for (_, dictionary) in &mut self.columns {
            dictionary.by_key.clear();
            dictionary.last = None;
        }
    }

    #[inline(always)]
    fn cell(&mut self, is_valid: bool) -> (&mut Values, &mut Dictionary, &mut usize) {
        let (column, dictionary) = &mut self.columns[self.next_column];
        self.next_column += 1;
        if let Some(valid) = &mut column.valid {
            valid.push(is_valid);
        }
        (&mut column.values, dictionary, &mut self.extra_bytes)
    }

    #[inline(always)]
    pub(super) fn int(&mut self, value: impl Into<i64>) -> &mut Self {
        self.optional(Some(value.into()))
    }

    #[inline(always)]
    pub(super) fn amount(&mut self, value: impl Into<Option<u64>>) -> &mut Self {
        self.optional(value.into().map(|value| value.min(i64::MAX as u64) as i64))
    }

    #[inline(always)]
    pub(super) fn optional(&mut self, value: Option<i64>) -> &mut Self {
        let (Values::Int(values), ..) = self.cell(value.is_some()) else {
            mismatch()
        };
        values.push(value.unwrap_or(0));
        self
    }

    #[inline(always)]
    pub(super) fn flag(&mut self, value: bool) -> &mut Self {
        let (Values::Bool(values), ..) = self.cell(true) else {
            mismatch()
        };
        values.push(value);
        self
    }

    pub(super) fn text<'w>(&mut self, word: impl Into<Option<&'w str>>) -> &mut Self {
        let word = word.into();
        let (Values::Text(texts), dictionary, size) = self.cell(word.is_some()) else {
            mismatch()
        };
        let code = dictionary.code(texts, word.unwrap_or(""), size);
        texts.codes.push(code);
        self
    }

    /// A faster [`Self::text`]: `word` is asked once in a batch for each key. No key is a null.
    #[inline(always)]
    pub(super) fn name<'w>(
        &mut self,
        key: impl Into<Option<u32>>,
        word: impl FnOnce() -> Cow<'w, str>,
    ) -> &mut Self {
        const NULL: u32 = u32::MAX;
        let key = key.into();
        let (Values::Text(texts), dictionary, size) = self.cell(key.is_some()) else {
            mismatch()
        };
        let word = || if key.is_some() { word() } else { "".into() };
        dictionary.push(texts, key.unwrap_or(NULL), word, size);
        self
    }

    pub(super) fn names<'w>(
        &mut self,
        keys: &[u32],
        word: impl Fn(u32) -> Cow<'w, str>,
    ) -> &mut Self {
        let (Values::TextList { offsets, items }, dictionary, size) = self.cell(true) else {
            mismatch()
        };
        for &key in keys {
            dictionary.push(items, key, || word(key), size);
        }
        *size += 8 * keys.len();
        offsets.push(items.codes.len() as i32);
        self
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self, data: Option<&[u8]>) -> &mut Self {
        let (Values::Bytes { offsets, items }, _, size) = self.cell(data.is_some()) else {
            mismatch()
        };
        if let Some(data) = data {
            items.extend_from_slice(data);
            *size += data.len();
        }
        offsets.push(items.len() as i32);
        self
    }

    /// Two cells: the first argument, and all of them.
    #[inline(always)]
    pub(super) fn arguments(&mut self, arguments: fdr_format::Arguments<'_>) -> &mut Self {
        let bits = || arguments.iter().map(|argument| argument as i64);
        self.optional(bits().next());
        let (Values::IntList { offsets, items }, _, size) = self.cell(true) else {
            mismatch()
        };
        for argument in bits() {
            items.push(argument);
            *size += 8;
        }
        offsets.push(items.len() as i32);
        self
    }

    /// Ends a row with its last cell, which in every table names the log.
    #[inline(always)]
    pub(super) fn end(&mut self, log: &fdr_indexer::Log) {
        self.name(0, || log.name().into());
        debug_assert_eq!(self.next_column, self.fields.len());
        self.next_column = 0;
        self.rows += 1;
        if self.rows * self.fields.len() * 7 + self.extra_bytes > MAX_BYTES {
            self.flush();
        }
    }

    /// Hands on the rows so far.
    #[inline(never)]
    pub(super) fn flush(&mut self) {
        let columns = std::mem::replace(&mut self.columns, empty_columns(self.fields));
        let columns = columns.into_iter().map(|(column, _)| column).collect();
        let rows = std::mem::take(&mut self.rows);
        self.extra_bytes = 0;
        if rows > 0 {
            (self.emit)(Batch { rows, columns });
        }
    }
}
