//! Numbers and bytes as people like to read them.

use std::fmt;

/// Shows text as it is, but control characters and bytes that are not UTF-8 as escapes.
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for piece in chunk.valid().split_inclusive(char::is_control) {
                let (text, control) =
                    piece.split_at(piece.trim_end_matches(char::is_control).len());
                write!(f, "{text}{}", control.as_bytes().escape_ascii())?;
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// `1,168,846`.
pub fn count(number: u64) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// `1 block`, `144 blocks`.
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// `25.6 us`, in a form that `--from` and `--to` accept.
pub fn duration(nanoseconds: u64) -> String {
    total_duration(nanoseconds.into())
}

/// [`duration`] for a sum, which may need more than 64 bits.
pub fn total_duration(nanoseconds: u128) -> String {
    scaled(nanoseconds, &["ns", "us", "ms", "s"])
}

/// `97.120ms`, a time from the log's start.
pub fn moment(nanoseconds: i64) -> String {
    let sign = if nanoseconds < 0 { "-" } else { "" };
    // Rounded up, so that the time lies within what began then.
    let microseconds = nanoseconds.unsigned_abs().div_ceil(1000);
    format!("{sign}{}.{:03}ms", microseconds / 1000, microseconds % 1000)
}

/// `9.41 MB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB"])
}

/// `2.60 GHz`.
pub fn rate(hertz: u64) -> String {
    scaled(hertz, &["Hz", "kHz", "MHz", "GHz"])
}

/// Three significant digits, in the largest unit that fits. Each unit is 1000 of the one before.
fn scaled(number: impl Into<u128>, units: &[&str]) -> String {
    let mut value = number.into() as f64;
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_keep_three_digits() {
        let given = [0, 999, 1000, 25_588, 99_990, 999_999, 7_200_000_000_000];
        let wanted = [
            "0 ns", "999 ns", "1.00 us", "25.6 us", "100 us", "1.00 ms", "7200 s",
        ];
        assert_eq!(given.map(duration), wanted);
        assert_eq!(bytes(9_409_520), "9.41 MB");
    }

    #[test]
    fn counts_have_commas() {
        let wanted = ["0", "999", "1,000", "100,000", "1,168,846"];
        assert_eq!([0, 999, 1000, 100_000, 1_168_846].map(count), wanted);
    }

    #[test]
    fn only_what_is_not_text_is_escaped() {
        let shown = Printable(b"it's \xc3\xa9\n\x1b[2J\xff\xc2\x9b").to_string();
        assert_eq!(shown, r"it's é\n\x1b[2J\xff\xc2\x9b");
    }
}
