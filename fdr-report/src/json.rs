//! Helpers for serializing results.

use serde::{Serialize, Serializer};

/// An array whose elements are made as they are written.
pub struct Streamed<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// For `skip_serializing_if`, which passes a reference.
pub fn is_false(flag: &bool) -> bool {
    !flag
}

/// A mean number of calls, to a thousandth, and without a fraction if it has none.
pub fn rounded(mean: f64) -> serde_json::Number {
    let rounded = (mean * 1000.0).round() / 1000.0;
    serde_json::Number::from_f64(rounded)
        .filter(|_| rounded.fract() != 0.0)
        .unwrap_or((rounded as i64).into())
}
