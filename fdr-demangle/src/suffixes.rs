//! Removes the suffixes that compilers add to the functions that they rename, clone or split.

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `parse` for `parse.lto_priv.0`, `parse.llvm.1547` or `parse.3`, as LTO renames a file's own functions.
pub(crate) fn without_lto_suffix(name: &str) -> &str {
    let Some((stem, _)) = name.rsplit_once('.').filter(|(_, last)| is_number(last)) else {
        return name;
    };
    let mut marks = [".lto_priv", ".llvm"].into_iter();
    let stem = marks
        .find_map(|mark| stem.strip_suffix(mark))
        .unwrap_or(stem);
    // Another dot is that of a part or a variant, such as `parse.part.0`.
    if stem.is_empty() || stem.contains('.') {
        name
    } else {
        stem
    }
}

/// `parse` for a copy or a part of it, such as `parse.constprop.0`, `parse.avx2.1`, `parse.part.0` or `parse.cold`.
pub(crate) fn without_any_suffix(name: &str) -> &str {
    let is_generated =
        |it: &str| it.ends_with(|c: char| c.is_ascii_digit()) || name.ends_with(".cold");
    match name.split_once('.') {
        Some((stem, suffix)) if !stem.is_empty() && is_generated(suffix) => stem,
        _ => name,
    }
}

/// `parse` for `parse.cold` or `parse.isra.0`, which a compiler made of it.
///
/// Stacks merge these into one function. A variant for one CPU, such as `parse.avx2.1`, is not merged.
pub fn original_of_clone(symbol: &str) -> &str {
    const KINDS: [&str; 10] = [
        "__part",
        "__uniq",
        "cold",
        "constprop",
        "eh",
        "isra",
        "llvm",
        "lto_priv",
        "part",
        "specialized",
    ];
    let mut dots = symbol.match_indices('.').map(|(at, _)| at);
    let suffix = dots.find(|&at| {
        let mut words = symbol[at + 1..].split('.');
        at > 0
            && words.next().is_some_and(|word| KINDS.contains(&word))
            && words.all(|word| KINDS.contains(&word) || is_number(word))
    });
    &symbol[..suffix.unwrap_or(symbol.len())]
}
