//! Why a function was switched off.

/// Who switched a function off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum OffReason {
    /// Not said, or said by a later release. The function was off all the same.
    Unknown = 0,
    /// The user asked for it.
    Request = 1,
    /// The whole recorder was paused.
    Pause = 2,
    /// It cost more than the overhead budget allows.
    Budget = 3,
}

impl OffReason {
    /// The word for it in output formats.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Request => "request",
            Self::Pause => "pause",
            Self::Budget => "budget",
        }
    }

    /// The reason with this number in a log.
    pub fn from_code(code: u32) -> Self {
        [Self::Request, Self::Pause, Self::Budget]
            .into_iter()
            .find(|&reason| reason as u32 == code)
            .unwrap_or(Self::Unknown)
    }
}
