//! One entry of an instrumentation map.

/// A place in a function where the compiler left room for a call to the recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sled {
    /// The id of the function that holds the sled.
    pub id: u32,
    /// The sled's address, as linked.
    pub address: u64,
    /// The function's address, as linked.
    pub function: u64,
    /// What the sled records.
    pub kind: SledKind,
    /// Whether the source demands that the function be instrumented.
    pub always_instrument: bool,
    /// The version of the entry's layout.
    pub version: u8,
}

/// What a [`Sled`] records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SledKind {
    /// The function's entry.
    Enter,
    /// A return.
    Exit,
    /// A tail call.
    TailExit,
    /// The function's entry, with its first argument.
    EnterWithArgument,
    /// A custom event.
    CustomEvent,
    /// A typed event.
    TypedEvent,
}

impl SledKind {
    /// Every kind, at the index that stands for it in a binary.
    pub(crate) const ALL: [Self; 6] = [
        Self::Enter,
        Self::Exit,
        Self::TailExit,
        Self::EnterWithArgument,
        Self::CustomEvent,
        Self::TypedEvent,
    ];

    /// The kind's name in a YAML map.
    pub fn name(self) -> &'static str {
        match self {
            Self::Enter => "function-enter",
            Self::Exit => "function-exit",
            Self::TailExit => "tail-exit",
            Self::EnterWithArgument => "log-args-enter",
            Self::CustomEvent => "custom-event",
            Self::TypedEvent => "typed-event",
        }
    }
}
