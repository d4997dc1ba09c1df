//! The table from function ids to symbols.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::symbol::Symbol;

/// The names of a log's functions, by id.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    by_id: FxHashMap<u32, Symbol>,
    keep_mangled: bool,
}

impl Symbols {
    /// Names a function, in place of any name it had.
    pub fn insert(&mut self, id: u32, symbol: Symbol) {
        self.by_id.insert(id, symbol);
    }

    /// The symbol of a function.
    pub fn get(&self, id: u32) -> Option<&Symbol> {
        self.by_id.get(&id)
    }

    /// Every symbol, in the order of the ids. Each call sorts them.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &Symbol)> {
        let mut all: Vec<_> = self.by_id.iter().map(|(&id, entry)| (id, entry)).collect();
        all.sort_unstable_by_key(|&(id, _)| id);
        all.into_iter()
    }

    /// How many functions have a symbol.
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// Whether no function has a symbol.
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The name to show for a function: `#id` if it has no symbol.
    pub fn name(&self, id: u32) -> Cow<'_, str> {
        match self.get(id) {
            Some(symbol) if self.keep_mangled => symbol.raw_name().into(),
            Some(symbol) => symbol.name().into(),
            None => format!("#{id}").into(),
        }
    }

    /// Sets whether [`name`](Self::name) demangles, as it does by default.
    pub fn set_demangle(&mut self, demangle: bool) {
        self.keep_mangled = !demangle;
    }
}

impl Extend<(u32, Symbol)> for Symbols {
    fn extend<I: IntoIterator<Item = (u32, Symbol)>>(&mut self, symbols: I) {
        self.by_id.extend(symbols);
    }
}

impl FromIterator<(u32, Symbol)> for Symbols {
    fn from_iter<I: IntoIterator<Item = (u32, Symbol)>>(symbols: I) -> Self {
        Self {
            by_id: symbols.into_iter().collect(),
            keep_mangled: false,
        }
    }
}
