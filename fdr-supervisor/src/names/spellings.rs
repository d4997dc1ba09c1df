//! Matches patterns against the names that a function goes by.
//!
//! Demangling takes microseconds, which is too long for each of 50,000 functions. But a symbol holds
//! its identifiers as they are, so one that lacks a pattern's identifiers cannot match it.

use std::cell::OnceCell;

use fdr_demangle::{before_cloning, before_lto, demangle, short_forms};
use fdr_ring::pattern::Pattern;
use fdr_ring::settings::List;
use fdr_ring::{Flags, FunctionFlags, Settings};

/// The words that a demangled name may hold although its symbol does not.
const SUPPLIED_WORDS: &str = "abi alignof allocating allocator anonymous arg as async auto auto_ basic_iostream \
    basic_istream basic_ostream basic_string bfloat bool _BitInt char char_traits clone closure co_await _Complex \
    complex const const_cast construction covariant decimal decltype default delete double dyn dynamic_cast entry \
    extern false _Float float __float fn for function guard half _Imaginary imaginary in initializer_list \
    initialization int __int isize java lambda literal long mut namespace new noexcept non nullptr nullptr_t offset \
    operator override parm reference reinterpret_cast requires restrict result return shim short signed sizeof static_cast \
    std str temporary this throw thunk TLS to transaction true type typeid typeinfo ull unnamed unsafe unsigned \
    usize variable __vector virtual void volatile vtable VTT wchar_t wrapper _Accum _Fract _Sat punycode";

/// Some patterns, each with a key, and with what a symbol must hold for its demangled name to match.
pub struct Matcher<'a, Key>(Vec<(Key, &'a Pattern, Vec<&'a str>)>);

/// A function's symbol, which is demangled when that is first needed.
struct Spellings<'a> {
    raw: &'a str,
    demangled: OnceCell<Vec<String>>,
}

impl<'a> Spellings<'a> {
    fn of(raw: &'a str) -> Self {
        let demangled = OnceCell::new();
        Self { raw, demangled }
    }

    fn any_matches(&self, pattern: &Pattern, clues: &[&str]) -> bool {
        let all_forms = || {
            let name = demangle(self.raw);
            let short = name
                .iter()
                .flat_map(|name| short_forms(name).map(|form| form.to_string()));
            let mut forms: Vec<String> = short.chain(name.clone()).collect();
            forms.dedup();
            forms
        };
        clues.iter().all(|clue| self.raw.contains(clue))
            && ([self.raw, before_lto(self.raw), before_cloning(self.raw)]
                .iter()
                .any(|name| pattern.matches(name))
                || self
                    .demangled
                    .get_or_init(all_forms)
                    .iter()
                    .any(|name| pattern.matches(name)))
    }
}

impl<'a, Key> Matcher<'a, Key> {
    pub fn of(patterns: impl Iterator<Item = (Key, &'a Pattern)>) -> Self {
        Self(
            patterns
                .map(|(key, pattern)| (key, pattern, clues(pattern)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches_any(&self, raw: &str) -> bool {
        let spellings = Spellings::of(raw);
        (self.0.iter()).any(|(_, pattern, clues)| spellings.any_matches(pattern, clues))
    }

    pub fn remove_matching(&mut self, raw: &str) {
        let spellings = Spellings::of(raw);
        (self.0).retain(|(_, pattern, clues)| !spellings.any_matches(pattern, clues));
    }

    pub fn into_patterns(self) -> impl Iterator<Item = &'a Pattern> {
        self.0.into_iter().map(|(_, pattern, _)| pattern)
    }
}

impl<'a> Matcher<'a, List> {
    pub fn new(settings: &'a Settings) -> Self {
        Self::of(settings.patterns())
    }

    /// What the settings say of the function with this raw name.
    pub fn flags_of(&self, flags: Flags, raw: &str) -> FunctionFlags {
        let (spellings, mut choice) = (Spellings::of(raw), flags.choice());
        for (list, pattern, clues) in &self.0 {
            choice.add(*list, spellings.any_matches(pattern, clues));
        }
        choice.finish()
    }
}

fn clues(pattern: &Pattern) -> Vec<&str> {
    // A word with letters that no demangler supplies is part of an identifier. Other scripts are encoded.
    let is_identifier = |word: &&str| {
        word.split(|c: char| c.is_ascii_digit())
            .any(|letters| letters.len() > 1 && !SUPPLIED_WORDS.contains(letters))
    };
    pattern
        .as_str()
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(is_identifier)
        .collect()
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSymbol};

    use super::*;

    #[test]
    fn a_symbol_holds_every_clue_of_its_own_name() {
        let own = std::fs::read("/proc/self/exe").unwrap();
        let own = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*own).unwrap();
        let cpp = [
            "_ZNSt6vectorIiSaIiEE9push_backERKi",
            "_ZNSolsEPFRSoS_E",
            "_ZN12_GLOBAL__N_13KeyC2B5cxx11EDnyew",
            "_ZThn8_N5Shape4drawEv",
            "_ZZ4mainENKUlT_E_clIbEEDaS_",
            "_ZN3app4takeILm3ELb1EEEvRKSsPVhDs",
            "_ZN4PooldaEPv",
            "_ZTW5cache",
        ];
        let mut checked = 0;
        for raw in own
            .symbols()
            .filter_map(|symbol| symbol.name().ok())
            .chain(cpp)
        {
            let Some(name) = demangle(raw) else { continue };
            let pattern = name.parse().unwrap();
            let missing: Vec<_> = clues(&pattern)
                .into_iter()
                .filter(|clue| !raw.contains(clue))
                .collect();
            assert_eq!(missing, [""; 0], "{raw} is {name}");
            checked += 1;
        }
        assert!(checked > 1000, "{checked}");
        assert_eq!(
            clues(&"std::vector<int>::push_*".parse().unwrap()),
            ["push_"]
        );
        assert_eq!(
            clues(&"app::parse?line2".parse().unwrap()),
            ["parse", "line2"]
        );
    }
}
