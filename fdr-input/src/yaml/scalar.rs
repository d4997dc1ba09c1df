//! Single values, and the errors that point at them.

use std::borrow::Cow;

/// Something wrong in a YAML file.
#[derive(Debug)]
pub struct YamlError {
    /// The line, counted from 1.
    pub line: u64,
    /// What is wrong there.
    pub cause: String,
}

impl YamlError {
    /// `key` is not among the `known` ones.
    pub fn unknown_key(key: &Scalar<'_>, known: &[&str]) -> Self {
        key.expected(&format!("one of the keys {}", known.join(", ")))
    }

    /// The mapping that starts at `line` lacks `key`.
    pub fn missing_key(line: u64, key: &str) -> Self {
        let cause = format!("the key `{key}` is missing");
        Self { line, cause }
    }
}

/// A key or a single value.
#[derive(Debug)]
pub struct Scalar<'a> {
    /// The text, without quotes and escapes. Empty for YAML's null.
    pub text: Cow<'a, str>,
    /// Whether it has the tag `!!binary`.
    pub is_binary: bool,
    /// Its line, counted from 1.
    pub line: u64,
}

impl Scalar<'_> {
    /// An error that says that `what` should stand here.
    pub fn expected(&self, what: &str) -> YamlError {
        let shown: String = self.text.chars().take(40).collect();
        YamlError {
            line: self.line,
            cause: format!("expected {what}, found {shown:?}"),
        }
    }

    /// A decimal, `0x`, `0o` or `0b` number that fits `T`.
    pub fn number<T: TryFrom<u64>>(&self) -> Result<T, YamlError> {
        let text = &*self.text;
        let (digits, radix) = match text.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&text[2..], 16),
            [b'0', b'o', ..] => (&text[2..], 8),
            [b'0', b'b', ..] => (&text[2..], 2),
            _ => (text, 10),
        };
        let number = u64::from_str_radix(digits, radix).ok();
        number.and_then(|n| n.try_into().ok()).ok_or_else(|| {
            let max = u64::MAX >> (64 - 8 * size_of::<T>());
            self.expected(&format!("a whole number from 0 to {max}"))
        })
    }

    /// A 32-bit id, which LLVM writes as a signed number.
    pub fn id(&self) -> Result<u32, YamlError> {
        if self.text.starts_with('-')
            && let Ok(negative) = self.text.parse::<i32>()
        {
            return Ok(negative.cast_unsigned());
        }
        self.number()
    }

    /// A truth value, in the spellings that LLVM accepts.
    pub fn boolean(&self) -> Result<bool, YamlError> {
        match self.text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Ok(true),
            "false" | "no" | "n" | "off" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }
}
