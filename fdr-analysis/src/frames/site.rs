//! The functions at one address, by name, before they are numbered.

use fdr_demangle::original_of_clone;
use fdr_indexer::{CodeName, Module};
use fdr_symbols::{Code, Line};

use super::duplicate_names::Origin;

pub(super) struct SiteFunction {
    /// Perhaps mangled.
    pub name: String,
    pub line: Option<Line>,
    pub origin: Origin,
}

pub(super) struct Site {
    /// The function as machine code has it.
    pub symbol: String,
    /// What DWARF calls that one.
    pub in_dwarf: Option<String>,
    /// Innermost first, and never empty.
    pub functions: Vec<SiteFunction>,
    /// The indices of the logs that have the address.
    pub logs: Vec<usize>,
}

impl Site {
    /// The module comes with its number among those of all logs.
    pub(super) fn new(
        (number, module): (usize, Option<&Module>),
        address: u64,
        in_log: Option<&CodeName>,
        mut code: Code,
        logs: Vec<usize>,
    ) -> Self {
        let (in_dwarf, line, definition) = match code.scopes.pop() {
            Some(scope) => (scope.name, scope.line, scope.definition),
            None => (None, None, None),
        };
        let symbol = (in_log.map(|it| it.name.clone()))
            .or(code.symbol)
            .or_else(|| in_dwarf.clone());
        let symbol =
            symbol.unwrap_or_else(|| match module.and_then(|module| module.path.file_name()) {
                Some(file) => format!("{}+{address:#x}", file.display()),
                None => format!("{address:#x}"),
            });
        let origin = |definition, start| Origin {
            definition,
            module: number,
            start,
        };
        let name = original_of_clone(&symbol).to_owned();
        let start = in_log
            .filter(|_| name == symbol)
            .map(|it| it.start.address());
        let outermost = SiteFunction {
            name,
            line,
            origin: origin(definition, start),
        };
        let inlined = code.scopes.into_iter().filter_map(|scope| {
            Some(SiteFunction {
                name: scope.name?,
                line: scope.line,
                origin: origin(scope.definition, None),
            })
        });
        Self {
            functions: inlined.chain([outermost]).collect(),
            symbol,
            in_dwarf,
            logs,
        }
    }
}
