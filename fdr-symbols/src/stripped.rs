//! Names the functions that a log knows only as `app+0x11d0`, from a binary that still has its symbols.

use crate::{CodeFile, Symbol, Symbols};

/// `app` for `app`, `app.debug` and `app.so.1`.
fn stem(file_name: &str) -> &str {
    file_name.split('.').next().unwrap_or_default()
}

impl Symbols {
    /// Names those functions of `file` that go by its name and an address, and says whether the file fits.
    ///
    /// The two file names must agree up to their first dot, and a function must start at each of the addresses.
    /// Otherwise the file is another module or another build, and nothing changes. If no function needs a name, it fits
    /// if it defines one of those that have theirs.
    pub fn name_stripped(&mut self, file: &CodeFile) -> bool {
        let own = file.path().file_name().unwrap_or_default();
        let own = own.to_string_lossy();
        let address = |(id, symbol): (u32, &Symbol)| {
            let (module, address) = symbol.raw_name().rsplit_once("+0x")?;
            let address = u64::from_str_radix(address, 16).ok()?;
            (stem(module) == stem(&own)).then_some((id, address))
        };
        let (ids, addresses): (Vec<_>, Vec<_>) = self.iter().filter_map(address).unzip();
        if ids.is_empty() {
            return file.defines_any(&self.iter().map(|(_, it)| it.raw_name()).collect());
        }
        let Some(names) = file.functions_starting_at(&addresses) else {
            return false;
        };
        self.extend(ids.into_iter().zip(names.into_iter().map(Symbol::new)));
        true
    }
}
