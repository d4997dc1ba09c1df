//! What samples refer to by a small id: files of code, and classes.
//!
//! Their entries lie among the names, in two lists. An entry counts once its list's head has been
//! swapped for it, so processes that add the same label at once agree on its id.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{MAX_RETRIES, MAX_TEXT_BYTES, Ring, Word, acquire, join, pack, samples, split};

const LABEL: u32 = 3;
const PREVIOUS: usize = 1;
const ID: usize = 2;
const TEXTS: usize = 3;

#[derive(Clone, Copy)]
pub enum Labels {
    /// The texts are a path, a build id and a stamp.
    Code,
    /// The text is a name.
    Classes,
}

fn text_words<'t>(texts: &'t [&[u8]]) -> impl Iterator<Item = u64> + 't {
    texts.iter().flat_map(|text| {
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        [text.len() as u64].into_iter().chain(pack(text))
    })
}

impl<'a> Ring<'a> {
    fn newest_label(&self, list: Labels) -> Option<&'a Word> {
        let index = match list {
            Labels::Code => samples::NEWEST_CODE,
            Labels::Classes => samples::NEWEST_CLASS,
        };
        self.samples()?.control.get(index)
    }

    /// The id, from 1, of the label with these texts, which is added if it is new. It is
    /// async-signal-safe, and fails if ids or room have run out.
    pub fn label(&self, list: Labels, texts: &[&[u8]]) -> Option<u16> {
        let (head, mut reserved) = (self.newest_label(list)?, None);
        let id_of = |entry: &[Word]| entry[ID].load(Relaxed) as u16;
        let is_same = |entry: &&[Word]| {
            let words = entry[TEXTS..].iter().map(|word| word.load(Relaxed));
            words.eq(text_words(texts))
        };
        for _ in 0..MAX_RETRIES {
            let newest = acquire(head);
            if let Some(known) = self.linked_entries(newest).find(is_same) {
                return Some(id_of(known));
            }
            let id = self.linked_entries(newest).next().map_or(0, id_of);
            let id = id.checked_add(1)?;
            let (start, entry) = *reserved.insert(
                reserved.or_else(|| self.reserve_entry(TEXTS + text_words(texts).count()))?,
            );
            let body = [newest, id.into()].into_iter().chain(text_words(texts));
            super::store_all(&entry[PREVIOUS..], body);
            let link = start as u64 + 1;
            if head
                .compare_exchange(newest, link, Release, Relaxed)
                .is_ok()
            {
                entry[0].store(join(entry.len() as u32, LABEL), Release);
                return Some(id);
            }
        }
        None
    }

    /// The first `N` texts of the label `id`.
    pub fn label_texts<const N: usize>(&self, list: Labels, id: u16) -> Option<[Vec<u8>; N]> {
        let mut entries = self.linked_entries(acquire(self.newest_label(list)?));
        let mut rest = &entries.find(|entry| entry[ID].load(Relaxed) == id.into())?[TEXTS..];
        let mut texts = [const { Vec::new() }; N];
        for text in &mut texts {
            let bytes = rest.split_off_first()?.load(Relaxed);
            let bytes = (bytes <= MAX_TEXT_BYTES as u64).then_some(bytes as usize)?;
            let words = rest.split_off(..bytes.div_ceil(8))?.iter();
            text.extend(words.flat_map(|word| word.load(Relaxed).to_le_bytes()));
            text.truncate(bytes);
        }
        Some(texts)
    }

    /// Follows a list of entries that have more than three words. A link is an entry's offset plus 1.
    pub(super) fn linked_entries(
        &self,
        mut link: u64,
    ) -> impl Iterator<Item = &'a [Word]> + use<'a> {
        let names = self.names;
        let next = move || {
            let rest = names.get(usize::try_from(link.checked_sub(1)?).ok()?..)?;
            let words = rest.get(..split(rest.first()?.load(Relaxed)).0 as usize)?;
            link = words.get(PREVIOUS)?.load(Relaxed);
            (words.len() > TEXTS).then_some(words)
        };
        // A damaged list may be a circle.
        std::iter::from_fn(next).take(MAX_RETRIES)
    }
}
