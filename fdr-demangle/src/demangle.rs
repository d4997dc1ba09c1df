//! Demangles C++ and Rust symbols.

use std::fmt;

use cpp_demangle::DemangleOptions;

use crate::declarations;
use crate::llvm_spelling::respell;

/// Back-references let a short symbol expand exponentially. One that passes this length stays mangled.
const MAX_NAME_BYTES: usize = 1 << 16;
/// How many dots are tried as the start of a suffix.
const MAX_DOTS: usize = 4;

/// The name that `raw` stands for, or `None` if it is not mangled.
pub fn demangle(raw: &str) -> Option<String> {
    if is_rust_symbol(raw) {
        let name = rustc_demangle::try_demangle(raw).ok()?;
        return Some(format!("{name:#}"));
    }
    // Without the prefix, a C function named `f` would be taken for the type `float`.
    if !raw.starts_with("_Z") {
        return None;
    }
    // Compilers add suffixes such as `.cold` to the copies that they make of a function. But gcc's name for the frame
    // of a coroutine holds a dot too.
    let ends = raw.match_indices('.').map(|(at, _)| at).take(MAX_DOTS);
    ends.chain([raw.len()]).find_map(|end| {
        let (symbol, suffix) = raw.split_at(end);
        let name = cpp_name(symbol).or_else(|| declarations::retry(symbol, cpp_name))?;
        Some(match suffix {
            "" => name,
            _ => format!("{name} ({suffix})"),
        })
    })
}

fn cpp_name(symbol: &str) -> Option<String> {
    let name = print_cpp(symbol)?;
    Some(template_constructor(symbol).unwrap_or(name))
}

/// `cpp_demangle` takes the first parameter of a constructor template for a return type, and prints neither. So it is
/// given a return type to leave out.
fn template_constructor(symbol: &str) -> Option<String> {
    (symbol.starts_with("_ZN") && ["C1", "C2"].iter().any(|it| symbol.contains(it)))
        .then_some(())?;
    let (_, parameters) = cpp_demangle::Symbol::with_tail(&symbol.as_bytes()[2..]).ok()?;
    let (name, parameters) = symbol.split_at_checked(symbol.len() - parameters.len())?;
    (name.ends_with("EE") && !parameters.is_empty()).then_some(())?;
    // Any other function shows it, as its return type or as a parameter.
    print_cpp(&format!("{name}v{parameters}"))
        .filter(|it| !it.starts_with("void ") && !it.contains("(void, "))
}

fn print_cpp(symbol: &str) -> Option<String> {
    let mut name = BoundedString(String::new());
    cpp_demangle::Symbol::new(symbol.as_bytes())
        .ok()?
        .structured_demangle(&mut name, &DemangleOptions::new())
        .ok()?;
    Some(respell(&name.0))
}

/// Whether `raw` has the prefix of a C++ or Rust symbol.
pub fn is_mangled(raw: &str) -> bool {
    raw.starts_with("_Z") || raw.starts_with("_R")
}

/// Whether `raw` is a Rust symbol. Such a symbol holds a hash, so no two functions share it.
pub fn is_rust_symbol(raw: &str) -> bool {
    raw.starts_with("_R") || is_legacy_rust(raw)
}

/// Rust's older scheme is C++'s, with a hash as the last part of the path.
fn is_legacy_rust(raw: &str) -> bool {
    raw.starts_with("_ZN")
        && raw.rmatch_indices("17h").any(|(at, _)| {
            let rest = &raw.as_bytes()[at + 3..];
            matches!(rest.get(16..), Some([b'E'] | [b'E', b'.', ..]))
                && rest[..16].iter().all(u8::is_ascii_hexdigit)
        })
}

struct BoundedString(String);

impl fmt::Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}
