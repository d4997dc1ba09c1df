//! The flags that say whether names are demangled.

use clap::Args;

/// `--demangle` and `--no-demangle`, of which the later wins.
#[derive(Args)]
pub struct DemangleFlags {
    /// Demangle C++ and Rust names, as is the default
    #[arg(long, value_name = "BOOL", num_args = 0..=1, overrides_with = "no_demangle")]
    #[arg(
        require_equals = true,
        default_missing_value = "true",
        hide_possible_values = true
    )]
    demangle: Option<bool>,

    /// Leave names mangled
    #[arg(long, overrides_with = "demangle")]
    no_demangle: bool,
}

impl DemangleFlags {
    /// Whether names are to stay as the compiler wrote them.
    pub fn keeps_mangled(&self) -> bool {
        !self.demangle.unwrap_or(!self.no_demangle)
    }
}
