//! Rewrites a C++ name from `cpp_demangle`'s spelling, which follows GNU's, to LLVM's.

use crate::brackets::group_len;

/// What an empty parameter pack leaves behind, and the space between closing brackets.
const REPLACEMENTS: [(&str, &str); 10] = [
    (", , ", ", "),
    ("<, ", "<"),
    (", >", ">"),
    (", &&)", ")"),
    (", const&)", ")"),
    (", )", ")"),
    (">(&&)", ">()"),
    (">( const&)", ">()"),
    (",  const&)", ")"),
    ("> >", ">>"),
];

const STREAMS: [(&str, &str); 3] = [
    (
        "std::basic_istream<char, std::char_traits<char>>",
        "std::istream",
    ),
    (
        "std::basic_ostream<char, std::char_traits<char>>",
        "std::ostream",
    ),
    (
        "std::basic_iostream<char, std::char_traits<char>>",
        "std::iostream",
    ),
];

/// The casts that LLVM writes as a number's suffix.
const SUFFIXES: [(&str, &str); 5] = [
    ("(unsigned int)", "u"),
    ("(long)", "l"),
    ("(unsigned long)", "ul"),
    ("(long long)", "ll"),
    ("(unsigned long long)", "ull"),
];

pub(crate) fn respell(name: &str) -> String {
    let mut name = name.to_owned();
    for (from, to) in REPLACEMENTS {
        while name.contains(from) {
            name = name.replace(from, to);
        }
    }
    // A literal operator comes as `operator_km::operator ""`.
    while let Some((before, after)) = name.split_once("::operator \"\"")
        && let Some((scope, suffix)) = before.rsplit_once("operator")
    {
        name = format!("{scope}operator\"\" {suffix}{after}");
    }
    let mut spelt = String::with_capacity(name.len());
    // For each closure that is open, how much of the name is left at its `#`.
    let mut closure_ends = Vec::new();
    let mut rest = name.as_str();
    while let Some(at) = rest.find(['(', '{', '#', 's', 'a']) {
        spelt.push_str(&rest[..at]);
        rest = &rest[at..];
        if closure_ends.pop_if(|end| *end == rest.len()).is_some() {
            rest = rest.split_once('}').map_or("", |(_, after)| after);
        } else if let Some((label, inside, end)) = closure(rest) {
            spelt.push_str(&label);
            closure_ends.push(end);
            rest = inside;
        } else if let Some((text, after)) = literal(rest).or_else(|| abbreviation(rest)) {
            spelt.push_str(&text);
            rest = after;
        } else {
            if is_function_type(&spelt, rest) {
                spelt.push(' ');
            }
            spelt.push_str(&rest[..1]);
            rest = &rest[1..];
        }
    }
    spelt + rest
}

/// `{lambda(int)#1}` is `'lambda'(int)`, and the next is `'lambda0'(int)`. Returns the label, the text from the
/// parameters on, and how much text is left at the `#`.
fn closure(text: &str) -> Option<(String, &str, usize)> {
    let (label, inside) = match text.strip_prefix("{lambda") {
        Some(inside) => ("lambda", inside),
        None => ("unnamed", text.strip_prefix("{unnamed type")?),
    };
    let (before, number) = text[..group_len(text)]
        .strip_suffix('}')?
        .rsplit_once('#')?;
    let label = match number.parse::<u64>().ok()?.checked_sub(2) {
        Some(number) => format!("'{label}{number}'"),
        None => format!("'{label}'"),
    };
    Some((label, inside, text.len() - before.len()))
}

/// `(unsigned long)3` is `3ul`.
fn literal(text: &str) -> Option<(String, &str)> {
    SUFFIXES.iter().find_map(|(cast, suffix)| {
        let rest = text.strip_prefix(cast)?;
        let digits = rest.strip_prefix('-').unwrap_or(rest);
        let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = &rest[..rest.len() - after.len()];
        (after.len() < digits.len()).then(|| (format!("{number}{suffix}"), after))
    })
}

/// `auto:1` is `auto`, and streams have their short names except in their constructors and destructors.
fn abbreviation(text: &str) -> Option<(String, &str)> {
    if let Some(digits) = text.strip_prefix("auto:") {
        let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        return (after.len() < digits.len()).then(|| ("auto".into(), after));
    }
    STREAMS.iter().find_map(|&(long, short)| {
        let after = text.strip_prefix(long)?;
        let is_special = after.starts_with("::basic_") || after.starts_with("::~");
        (!is_special).then(|| (short.into(), after))
    })
}

/// Whether `rest` starts with the parameters of a template argument such as `int (char)`.
fn is_function_type(before: &str, rest: &str) -> bool {
    rest.starts_with('(')
        && before.ends_with(|c: char| c.is_alphanumeric() || "_>*&".contains(c))
        && !before.ends_with("decltype")
        && rest[group_len(rest)..].starts_with(['>', ','])
}
