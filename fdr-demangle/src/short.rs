//! The shorter forms by which people call a function.

use crate::brackets::group_len;
use crate::suffixes::without_lto_suffix;

/// A demangled name with and without its template arguments and its parameters. See [`shorten`].
pub fn short_forms(name: &str) -> [String; 4] {
    let forms = [(false, false), (true, false), (false, true), (true, true)];
    forms.map(|(templates, parameters)| shorten(name, templates, parameters))
}

/// Whether `c` can be part of an identifier.
pub(crate) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// A demangled name without its return type, qualifiers and ABI tags and, unless they are to be kept, its
/// template arguments and parameters. Rust's `<Type as Trait>::method` becomes `Type::method`.
pub fn shorten(name: &str, templates: bool, parameters: bool) -> String {
    let name = without_lto_suffix(name);
    let unwrapped = name.starts_with('<').then(|| {
        let (group, method) = name.split_at(group_len(name));
        let inner = group[1..].strip_suffix('>').unwrap_or(&group[1..]);
        [inner.split(" as ").next().unwrap_or(inner), method].concat()
    });
    let mut rest = unwrapped.as_deref().unwrap_or(name);
    let mut short = String::new();
    let mut after_parameters = false;
    while let Some(first) = rest.chars().next() {
        let (len, keep) = match first {
            '(' if rest.starts_with("(anonymous") => (group_len(rest), true),
            '(' => {
                after_parameters = !rest[group_len(rest)..].is_empty() && !short.is_empty();
                (group_len(rest), parameters)
            }
            '<' => (group_len(rest), templates),
            '[' => (group_len(rest), false),
            '{' => (group_len(rest), true),
            // Rust writes `f::<T>`.
            ':' if rest.starts_with("::<") => (2, templates),
            ' ' if after_parameters && !short.ends_with("decltype") => {
                (rest.find("::").unwrap_or(rest.len()), false)
            }
            ' ' => {
                short.clear();
                after_parameters = false;
                (1, false)
            }
            _ if is_word(first) => (word_len(rest), true),
            _ => (first.len_utf8(), true),
        };
        if keep {
            short.push_str(&rest[..len]);
        }
        rest = &rest[len..];
    }
    short
}

/// The length of the word that `text` starts with. An operator's brackets and spaces belong to its name.
fn word_len(text: &str) -> usize {
    let len = text.find(|c| !is_word(c)).unwrap_or(text.len());
    let (word, rest) = text.split_at(len);
    if word != "operator" || rest.starts_with("::") {
        return len;
    }
    let from = if rest.starts_with("()") { 2 } else { 0 };
    len + rest[from..].find('(').map_or(rest.len(), |at| from + at)
}
