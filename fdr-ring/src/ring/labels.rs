//! What samples refer to by a small id: files of code, and classes.
//!
//! Their entries lie among the names, in two lists. An entry counts once its list's head has been
//! swapped for it, so processes that add the same label at once agree on its id.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::entries::{Entries, PREVIOUS, texts, words_of};
use super::{MAX_RETRIES, Ring, Word, acquire, samples};

const LABEL: u32 = 3;
const ID: usize = 2;
const TEXTS: usize = 3;

/// A list of labels. Each has ids of its own.
#[derive(Clone, Copy)]
pub enum Labels {
    /// The texts are a path, a build id and a stamp.
    Code,
    /// The text is a name.
    Classes,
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
        let (entries, head, mut reserved) = (self.name_entries(), self.newest_label(list)?, None);
        let id_of = |entry: &[Word]| entry[ID].load(Relaxed) as u16;
        let is_same = |entry: &&[Word]| {
            let words = entry[TEXTS..].iter().map(|word| word.load(Relaxed));
            words.eq(words_of(texts))
        };
        for _ in 0..MAX_RETRIES {
            let newest = acquire(head);
            if let Some(known) = entries.linked(newest, TEXTS).find(is_same) {
                return Some(id_of(known));
            }
            let id = entries.linked(newest, TEXTS).next().map_or(0, id_of);
            let id = id.checked_add(1)?;
            let (link, entry) = *reserved
                .insert(reserved.or_else(|| entries.reserve(TEXTS + words_of(texts).count()))?);
            let body = [newest, id.into()].into_iter().chain(words_of(texts));
            super::store_all(&entry[PREVIOUS..], body);
            if (head.compare_exchange(newest, link, Release, Relaxed)).is_ok() {
                Entries::finish(entry, LABEL);
                return Some(id);
            }
        }
        None
    }

    /// The first `N` texts of the label `id`.
    pub fn label_texts<const N: usize>(&self, list: Labels, id: u16) -> Option<[Vec<u8>; N]> {
        let mut entries = (self.name_entries()).linked(acquire(self.newest_label(list)?), TEXTS);
        texts(&entries.find(|entry| entry[ID].load(Relaxed) == id.into())?[TEXTS..])
    }
}
