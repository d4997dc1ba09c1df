//! Internal: durations and percentages as users write them in flags, rules and Python's arguments.
//!
//! ```
//! use std::time::Duration;
//!
//! assert_eq!(fdr_units::parse_duration("1ms 500us"), Ok(Duration::from_micros(1500)));
//! assert_eq!(fdr_units::parse_percent("2.5%"), Some(2.5));
//! ```

#![forbid(unsafe_code)]

use std::fmt::Display;
use std::time::Duration;

/// The text is not a duration, or the duration is too long. The message tells the user what to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("give a number and a unit, as in 120ms; the units are ns, us, ms, s, m and h")]
pub struct InvalidDuration;

/// Reads a duration such as `120ms`, `1.5s` or `1ms 500us`.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    // The terms are summed here, since `humantime` panics on some sums that overflow.
    let (mut sum, mut rest) = (Duration::ZERO, text);
    loop {
        let from_unit = rest.trim_start_matches(|c: char| !c.is_alphabetic());
        let after = from_unit.trim_start_matches(|c: char| !c.is_ascii_digit());
        let term = humantime::parse_duration(rest[..rest.len() - after.len()].trim());
        sum = (term.ok().and_then(|term| sum.checked_add(term))).ok_or(InvalidDuration)?;
        if after.is_empty() {
            return Ok(sum);
        }
        rest = after;
    }
}

/// Writes a duration without rounding, in a form that [`parse_duration`] reads.
pub fn format_duration(duration: Duration) -> impl Display {
    humantime::format_duration(duration)
}

/// Reads `5%` as 5. The number is finite and not negative.
///
/// The percent sign is required, since `0.5` could mean a half or half a percent.
pub fn parse_percent(text: &str) -> Option<f64> {
    let number: f64 = text.trim().strip_suffix('%')?.trim_end().parse().ok()?;
    (number.is_finite() && number >= 0.0).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_a_sum_of_terms_with_units() {
        let sum = parse_duration(" 1.5s250 ms");
        assert_eq!(sum, Ok(Duration::from_millis(1750)));
        for wrong in ["", "300", "ms", "-1s", "18446744073709551615s 1000ms"] {
            assert_eq!(parse_duration(wrong), Err(InvalidDuration), "{wrong}");
        }
    }

    #[test]
    fn a_formatted_duration_reads_back_exactly() {
        for nanoseconds in [0, 1, 300_000, 1_000_000_001, u64::MAX] {
            let duration = Duration::from_nanos(nanoseconds);
            let text = format_duration(duration).to_string();
            assert_eq!(parse_duration(&text), Ok(duration), "{text}");
        }
    }

    #[test]
    fn a_percentage_needs_its_sign() {
        assert_eq!(parse_percent(" 0.5 % "), Some(0.5));
        for wrong in ["0.5", "%", "-1%", "inf%", "NaN%"] {
            assert_eq!(parse_percent(wrong), None, "{wrong}");
        }
    }
}
