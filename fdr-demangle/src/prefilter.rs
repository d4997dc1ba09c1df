//! Rules out most symbols for a pattern without demangling them.
//!
//! Demangling takes microseconds, which is too long for each of 50,000 functions. But a symbol holds
//! its identifiers as they are, so one that lacks a pattern's identifiers cannot match it.

/// The words that a demangled name may hold although its symbol does not.
const SUPPLIED_WORDS: &str = "abi alignof allocating allocator anonymous arg as async auto auto_ basic_iostream \
    basic_istream basic_ostream basic_string bfloat bool _BitInt char char_traits clone closure co_await _Complex \
    complex const const_cast construction covariant decimal decltype default delete double dyn dynamic_cast entry \
    extern false _Float float __float fn for function guard half _Imaginary imaginary in initializer_list \
    initialization int __int isize java lambda literal long mut namespace new noexcept non nullptr nullptr_t offset \
    operator override parm reference reinterpret_cast requires restrict result return shim short signed sizeof static_cast \
    std str temporary this throw thunk TLS to transaction true type typeid typeinfo ull unnamed unsafe unsigned \
    usize variable __vector virtual void volatile vtable VTT wchar_t wrapper _Accum _Fract _Sat punycode";

/// The words of `pattern` that a symbol must contain if one of its spellings is to match.
pub fn required_words(pattern: &str) -> Vec<&str> {
    // A word with letters that no demangler supplies is part of an identifier. Symbols encode non-ASCII letters.
    let is_identifier = |word: &&str| {
        word.split(|c: char| c.is_ascii_digit())
            .any(|letters| letters.len() > 1 && !SUPPLIED_WORDS.contains(letters))
    };
    pattern
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(is_identifier)
        .collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use object::{Object, ObjectSymbol};

    use super::*;
    use crate::demangle::demangle;

    #[test]
    fn a_symbol_holds_every_required_word_of_its_own_name() {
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
            let missing: Vec<_> = required_words(&name)
                .into_iter()
                .filter(|word| !raw.contains(word))
                .collect();
            assert_eq!(missing, [""; 0], "{raw} is {name}");
            checked += 1;
        }
        assert!(checked > 1000, "{checked}");
        assert_eq!(required_words("std::vector<int>::push_*"), ["push_"]);
        assert_eq!(required_words("app::parse?line2"), ["parse", "line2"]);
    }
}
