//! What `fdr record` and the processes that it records tell each other.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{Ring, pack, store_all};

/// loom makes every word anew for each of its many runs.
pub(super) const CONTROL_WORDS: usize = if cfg!(loom) { SETTINGS } else { 8192 };

const TOKEN: usize = 0;
const ATTACHED: usize = 1;
const SETTINGS_BYTES: usize = 2;
/// A bit for each of the first patterns, set once it has matched a function.
const MATCHED: std::ops::Range<usize> = 32..64;
const SETTINGS: usize = 64;

/// The room for the settings' text.
pub const MAX_SETTINGS_BYTES: usize = (CONTROL_WORDS - SETTINGS) * 8;

impl Ring<'_> {
    fn control_word(&self, index: usize) -> u64 {
        self.control.get(index).map_or(0, super::acquire)
    }

    /// Fills in a new ring, before anyone else knows of it.
    pub fn set_control(&self, token: u64, settings: &str) {
        store_all(
            self.control.get(TOKEN..).unwrap_or_default(),
            [token, 0, settings.len() as u64],
        );
        store_all(
            self.control.get(SETTINGS..).unwrap_or_default(),
            pack(settings.as_bytes()),
        );
    }

    /// Adds lines to the settings, if they fit. Only the keeper may.
    pub fn append_settings(&self, lines: &str) -> bool {
        let text = self.settings_text() + lines;
        let fits = !self.control.is_empty() && text.len() <= MAX_SETTINGS_BYTES;
        if fits {
            store_all(&self.control[SETTINGS..], pack(text.as_bytes()));
            self.control[SETTINGS_BYTES].store(text.len() as u64, Release);
        }
        fits
    }

    /// A random number that tells this ring from whatever else may come to have its path.
    pub fn token(&self) -> u64 {
        self.control_word(TOKEN)
    }

    pub fn settings_text(&self) -> String {
        let words = self
            .control
            .iter()
            .skip(SETTINGS)
            .flat_map(|word| word.load(Relaxed).to_le_bytes());
        let bytes: Vec<u8> = words
            .take(self.control_word(SETTINGS_BYTES) as usize)
            .collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn match_bit(&self, pattern: usize) -> Option<(&super::Word, u64)> {
        Some((
            self.control.get(MATCHED)?.get(pattern / 64)?,
            1 << (pattern % 64),
        ))
    }

    pub fn note_match(&self, pattern: usize) {
        if let Some((word, bit)) = self.match_bit(pattern) {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// Whether the pattern is known to have matched nothing.
    pub fn is_unmatched(&self, pattern: usize) -> bool {
        self.match_bit(pattern)
            .is_some_and(|(word, bit)| word.load(Relaxed) & bit == 0)
    }

    pub fn count_attached(&self) {
        self.control
            .get(ATTACHED)
            .inspect(|count| _ = count.fetch_add(1, Relaxed));
    }

    /// How many programs have joined the ring.
    pub fn attached(&self) -> u64 {
        self.control_word(ATTACHED)
    }
}
