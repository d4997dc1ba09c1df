//! Which functions were switched off, and the warning that says so.

use std::collections::BTreeSet;

use fdr_symbols::Symbols;

use super::Log;
use crate::diagnostics::{Warning, WarningKind};
use crate::tables::OffStretch;

/// The warning names this many functions.
const MAX_NAMED: usize = 8;
/// It stops at the name that passes this length.
const MAX_NAME_BYTES: usize = 160;

/// The functions whose counts are partial, because they were off for some of the time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SwitchedOff {
    /// Those that were off by themselves, while their callers may have been recorded.
    pub functions: BTreeSet<u32>,
    /// There was a time when every function was off.
    pub all: bool,
}

impl SwitchedOff {
    /// Whether anything was off. The log cannot say who called it then, so any self time may include
    /// the missing calls, and any call may have been made through one.
    pub fn any(&self) -> bool {
        self.all || !self.functions.is_empty()
    }

    /// Whether some calls of `function` may be missing.
    #[inline]
    pub fn contains(&self, function: u32) -> bool {
        self.all || self.functions.contains(&function)
    }
}

impl Log {
    /// The times at which functions were off within this log or [cut](Self::cut), by their start.
    pub fn off_stretches(&self) -> impl Iterator<Item = &OffStretch> {
        self.tables.off.since(self.clock().start_tick())
    }

    /// The functions of [`Self::off_stretches`].
    pub fn switched_off(&self) -> SwitchedOff {
        let functions = || self.off_stretches().map(|stretch| stretch.function);
        SwitchedOff {
            functions: functions().flatten().collect(),
            all: functions().any(|function| function.is_none()),
        }
    }

    /// Just the names that [`Self::off_warning`] needs.
    pub(super) fn off_symbols(&self) -> Symbols {
        let mut symbols = Symbols::default();
        for id in self.switched_off().functions.into_iter().take(MAX_NAMED) {
            if let Some(symbol) = self.symbols().get(id) {
                symbols.insert(id, symbol.clone());
            }
        }
        symbols
    }

    /// It is not kept with the other warnings, since it depends on the cut and on the names.
    pub(super) fn off_warning(&self) -> Option<Warning> {
        let SwitchedOff { functions, all } = self.switched_off();
        let mut parts = Vec::new();
        if all {
            parts.push("recording was paused for a time, so all counts are partial".to_owned());
        }
        if !functions.is_empty() {
            let names = functions.iter().take(MAX_NAMED);
            let mut bytes = 0;
            let names = names.map(|&id| self.symbols().name(id)).take_while(|name| {
                let before = bytes;
                bytes += name.len();
                before < MAX_NAME_BYTES
            });
            let mut names = Vec::from_iter(names);
            let (unnamed, mut seen) = (
                functions.len() - names.len(),
                std::collections::HashSet::new(),
            );
            // Each build of a module has ids of its own.
            names.retain(|name| seen.insert(name.clone()));
            let names = names.join(", ");
            let others = match unnamed {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            parts.push(format!(
                "switched off for a time: {names}{others}; their counts are partial, and their \
                 callers' self time includes the missing calls"
            ));
        }
        (!parts.is_empty()).then(|| {
            let message = format!("{}; `fdr index` shows when", parts.join("; "));
            Warning::new(WarningKind::FunctionsOff, None, message)
        })
    }
}
