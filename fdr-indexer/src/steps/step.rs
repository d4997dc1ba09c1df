//! What a step is.

use fdr_format::extension::OpenCalls;
use fdr_format::{Arguments, Extension, FunctionKind, FunctionRun};

/// Something that a thread did, or that its log says about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step<'a> {
    /// For a run, the time base of its first record.
    pub tick: u64,
    pub cpu: u16,
    /// Unique in the log. Each further record of a run, or call of a list, adds 8.
    pub position: u64,
    pub action: Action<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action<'a> {
    /// Entries and exits without arguments; never empty.
    Run {
        run: FunctionRun<'a>,
        last_tick: u64,
    },
    Function {
        kind: FunctionKind,
        id: u32,
        arguments: Arguments<'a>,
    },
    UserEvent {
        event_type: Option<u16>,
        payload: &'a [u8],
    },
    OpenCalls(OpenCalls<'a>),
    Unwound {
        frames: u32,
    },
    Dropped {
        events: u64,
    },
    /// Entries or exits may be missing here.
    Gap,
    /// The block goes on until this tick, after its last event.
    Idle,
    /// An extension that says nothing about calls.
    Other(Extension<'a>),
}

impl<'a> Step<'a> {
    pub(crate) fn first_tick(&self) -> u64 {
        match self.action {
            Action::Run { run, .. } => self.tick.saturating_add(run.split_at(1).0.ticks()),
            _ => self.tick,
        }
    }

    pub(crate) fn last_tick(&self) -> u64 {
        match self.action {
            Action::Run { last_tick, .. } => last_tick,
            _ => self.tick,
        }
    }

    /// The part of this step before the first tick that is not `is_early`, and the rest.
    pub(crate) fn split(self, is_early: impl Fn(u64) -> bool) -> (Option<Self>, Option<Self>) {
        if is_early(self.last_tick()) {
            return (Some(self), None);
        }
        let Action::Run { run, last_tick } = self.action else {
            return (None, Some(self));
        };
        let (mut count, mut tick) = (0, self.tick);
        for word in run.iter() {
            let next = tick.saturating_add(word.delta().into());
            if !is_early(next) {
                break;
            }
            (count, tick) = (count + 1, next);
        }
        let (early, late) = run.split_at(count);
        let position = self.position + early.as_bytes().len() as u64;
        (
            (!early.is_empty()).then_some(Self {
                action: Action::Run {
                    run: early,
                    last_tick: tick,
                },
                ..self
            }),
            Some(Self {
                tick,
                position,
                action: Action::Run {
                    run: late,
                    last_tick,
                },
                ..self
            }),
        )
    }
}
