//! A thread's open calls.

use fdr_format::Arguments;
use fdr_format::extension::OpenCall;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default)]
pub(super) struct Frame<T> {
    pub(super) function: u32,
    pub(super) has_arguments: bool,
    pub(super) cut_short: bool,
    pub(super) untrusted: bool,
    pub(super) start_tick: u64,
    pub(super) self_ticks: u64,
    pub(super) id: u64,
    pub(super) data: T,
}

/// A call that was ended because its function was off. The recorder may still count it among the open ones.
#[derive(Clone, Copy)]
pub(super) struct GivenUp {
    pub(super) function: u32,
    pub(super) start_tick: u64,
    /// How many open calls lie under it.
    pub(super) depth: usize,
}

/// A thread's open calls at some place in its log, each with a visitor's `T`.
#[derive(Clone)]
pub(crate) struct Stack<'a, T = ()> {
    /// `frames[0]` stands for the thread, so there always is a top.
    pub(super) frames: Vec<Frame<T>>,
    /// The arguments of the frames that have any, in the same order.
    pub(super) arguments: Vec<Arguments<'a>>,
    /// Frames from this index up are ordinary: trusted, without arguments and not in `counts`. The fast
    /// loop closes only those, which it tells by one comparison. At least 1.
    pub(super) ordinary_from: usize,
    /// The time of the last step.
    pub(super) tick: u64,
    /// Nothing is known of the time just before the next step.
    pub(super) is_after_gap: bool,
    /// The frames may be wrong, so the next list of open calls replaces them.
    pub(super) needs_list: bool,
    /// Calls that a list counted but did not name. They lie under `frames[unlisted_at]`.
    pub(super) unlisted: u32,
    pub(super) unlisted_at: usize,
    /// How often each function is in `frames[1..counted]`. Filled only when an exit does not match
    /// the top, so that many such exits on a deep stack do not each search all of it.
    pub(super) counts: FxHashMap<u32, u32>,
    pub(super) counted: usize,
    /// Outermost first.
    pub(super) given_up: Vec<GivenUp>,
}

impl<'a> Stack<'a> {
    /// The stack before a thread's first record.
    pub(crate) fn new() -> Self {
        Self {
            frames: vec![Frame::default()],
            arguments: Vec::new(),
            ordinary_from: 1,
            tick: 0,
            is_after_gap: true,
            needs_list: true,
            unlisted: 0,
            unlisted_at: 0,
            counts: FxHashMap::default(),
            counted: 1,
            given_up: Vec::new(),
        }
    }

    /// The open calls in the form in which a block lists them, with their true depth.
    pub(crate) fn to_list(&self) -> (u32, Vec<[u8; OpenCall::SIZE]>) {
        let named = if self.unlisted > 0 {
            self.unlisted_at
        } else {
            self.frames.len()
        };
        let mut arguments = self.arguments.iter();
        let listed = self.frames[1..named].iter().map(|frame| {
            let mut call = OpenCall::new(frame.function, frame.start_tick);
            call.untrusted = frame.untrusted;
            call.arguments = frame
                .has_arguments
                .then(|| arguments.next().copied())
                .flatten()
                .unwrap_or_default();
            call.to_bytes()
        });
        let mut given_up = self.given_up.iter().peekable();
        let mut list = Vec::new();
        for (depth, open) in listed.map(Some).chain([None]).enumerate() {
            while let Some(call) = given_up.next_if(|call| call.depth <= depth) {
                list.push(OpenCall::new(call.function, call.start_tick).to_bytes());
            }
            list.extend(open);
        }
        let depth = (self.depth() + self.given_up.len()) as u32;
        (depth.saturating_add(self.unlisted), list)
    }
}

impl<T> Stack<'_, T> {
    pub(crate) fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    /// The start tick and the function of each open call, outermost first.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = (u64, u32)> {
        (self.frames[1..].iter()).map(|frame| (frame.start_tick, frame.function))
    }
}
