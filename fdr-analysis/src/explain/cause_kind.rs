//! The ways in which a call path can take longer.

/// A path is new if less than this fraction of the typical calls take it.
pub(super) const RARE_SHARE: f64 = 0.01;

/// Why a path took longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CauseKind {
    /// Its function was called more often.
    MoreCalls,
    /// Its function's calls took longer.
    SlowerCalls,
    /// Typical calls never take it, or fewer than one in a hundred do.
    NewPath,
    /// Nothing was recorded for one long interval: a wait, a preemption, or untraced code.
    Unrecorded,
    /// Functions were on that are off in most other calls, and tracing them can account for the time.
    Tracing,
    /// More of its function's calls are in the log, but a minimum duration or a pattern left others
    /// out. So they may be new, more or slower.
    MoreOrSlowerCalls,
}

impl CauseKind {
    /// The weaker kind that still holds if the log may lack some calls.
    pub(super) fn with_partial_counts(self, has_partial_counts: bool) -> Self {
        match self {
            Self::MoreCalls | Self::NewPath if has_partial_counts => Self::MoreOrSlowerCalls,
            _ => self,
        }
    }

    /// The word for it in output formats.
    pub fn name(self) -> &'static str {
        match self {
            Self::MoreCalls => "more_calls",
            Self::SlowerCalls => "slower_calls",
            Self::NewPath => "new_path",
            Self::Unrecorded => "unrecorded",
            Self::Tracing => "tracing",
            Self::MoreOrSlowerCalls => "more_or_slower_calls",
        }
    }
}
