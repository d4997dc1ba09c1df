//! What the ring's functions are called. A name is demangled only when it is asked for.

use std::collections::HashMap;

use fdr_demangle::demangle;

use fdr_ring::Ring;
use fdr_ring::pattern::Pattern;

use crate::names::Matcher;

#[derive(Default)]
pub struct Names {
    raw: HashMap<u32, String>,
    /// The size of the names at the last two looks. An entry may have been half written at the first.
    sizes_seen: [u64; 2],
}

impl Names {
    /// Reads the ring's names, and returns the functions that are new.
    pub fn update(&mut self, ring: &Ring, names: &crate::Names) -> Vec<u32> {
        let (size, mut new) = (ring.names_size(), Vec::new());
        if self.sizes_seen[0] != size {
            self.sizes_seen = [self.sizes_seen[1], size];
            names.for_each(|id, raw| {
                self.raw.entry(id).or_insert_with(|| {
                    new.push(id);
                    raw.into()
                });
            });
        }
        new
    }

    /// Has the next update read the names in any case, because one was missing that may be finished by then.
    pub fn invalidate(&mut self) {
        self.sizes_seen[0] = u64::MAX;
    }

    /// The name that outlasts a rebuild, which changes the hashes in Rust's symbols.
    pub fn stable_name(&self, id: u32) -> Option<String> {
        let raw = self.raw.get(&id)?;
        Some(demangle(raw).unwrap_or_else(|| raw.clone()).trim().into())
    }

    /// Whether one of the patterns names the function. `None` if it has no name yet.
    pub fn is_named_by(&self, id: u32, patterns: &[Pattern]) -> Option<bool> {
        let matcher = Matcher::of(patterns.iter().map(|pattern| ((), pattern)));
        Some(matcher.matches_any(self.raw.get(&id)?))
    }
}
