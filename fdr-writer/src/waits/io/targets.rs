//! The text of a wait's target, and a cache of the texts that cannot change.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fdr_ring::{MAX_TARGET_BYTES, mix};

use super::descriptors::{Class, Descriptor};
use crate::sys::table::Table;

/// Enough for any socket's address.
const TEXT_WORDS: usize = 14;
/// The text, the inode, and a checksum of these and the object. Writers take no lock, and objects share entries.
pub static CACHE: Table<{ 1024 * (TEXT_WORDS + 2) }> = Table::new();
/// How often the process has renamed a file. That outdates the paths in the cache, which only a sandbox has.
static RENAMES: AtomicU64 = AtomicU64::new(0);

pub struct Target {
    bytes: [u8; MAX_TARGET_BYTES],
    length: usize,
}

impl Target {
    pub fn new() -> Self {
        Self {
            bytes: [0; _],
            length: 0,
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// A longer text loses its beginning.
    pub fn set(&mut self, text: &[u8]) {
        self.length = 0;
        self.push(&text[text.len().saturating_sub(MAX_TARGET_BYTES)..]);
    }

    pub fn push(&mut self, text: &[u8]) {
        if let Some(room) = self.bytes.get_mut(self.length..self.length + text.len()) {
            room.copy_from_slice(text);
            self.length += text.len();
        }
    }

    /// Keeps it as the text of `descriptor`, if there is room.
    pub fn remember(&self, descriptor: Descriptor, inode: u64) {
        let mut words = [[0; 8]; TEXT_WORDS + 1];
        let Some(room) = words[..TEXT_WORDS]
            .as_flattened_mut()
            .get_mut(..self.length)
        else {
            return;
        };
        room.copy_from_slice(self.as_bytes());
        words[TEXT_WORDS] = inode.to_le_bytes();
        let words = words.map(u64::from_le_bytes);
        let all = words.into_iter().chain([checksum(descriptor, &words)]);
        (entry(descriptor).into_iter().flatten().zip(all))
            .for_each(|(place, word)| place.store(word, Relaxed));
    }

    /// Becomes the text of `descriptor`, or empty. Returns the inode that it was kept with.
    pub fn recall(&mut self, descriptor: Descriptor) -> Option<u64> {
        self.length = 0;
        let [words @ .., sum] = entry(descriptor)?.each_ref().map(|word| word.load(Relaxed));
        if descriptor.object() == 0 || sum != checksum(descriptor, &words) {
            return None;
        }
        let [text @ .., inode] = words;
        let text = text.map(u64::to_le_bytes);
        let text = text.as_flattened();
        self.set(&text[..text.iter().rposition(|&it| it != 0).map_or(0, |it| it + 1)]);
        Some(inode)
    }
}

impl fmt::Write for Target {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

fn entry(descriptor: Descriptor) -> Option<&'static [AtomicU64; TEXT_WORDS + 2]> {
    let (entries, _) = CACHE.words()?.as_chunks();
    entries.get(descriptor.object() as usize % entries.len())
}

fn checksum(descriptor: Descriptor, words: &[u64]) -> u64 {
    let renames = u64::from(descriptor.is(Class::File)) * RENAMES.load(Relaxed);
    let first = mix(descriptor.object(), renames);
    words.iter().fold(first, |sum, &word| mix(sum, word))
}

pub fn forget_paths() {
    RENAMES.fetch_add(1, Relaxed);
}
