//! Seeded XRay logs whose right answers are known.
//!
//! [`generate`] runs an imaginary program, notes each call as it makes it, and writes the bytes as
//! LLVM's runtime would. It shares no code with the readers and writers that it tests.

#![forbid(unsafe_code)]

mod bytes;
mod program;

/// The layout of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// FDR of version 1 to 5.
    Fdr(u16),
    /// Basic mode of version 1 to 3.
    Basic(u16),
}

/// What kind of log to make. A tick is a nanosecond.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// Decides everything else.
    pub seed: u64,
    /// The file's layout.
    pub layout: Layout,
    /// The number of threads.
    pub threads: u32,
    /// Function ids run from 1 to this.
    pub functions: u32,
    /// About how many calls each thread makes.
    pub calls: usize,
    /// The size of an FDR buffer; at least 256.
    pub buffer_size: usize,
    /// Buffers are in random order.
    pub shuffled: bool,
    /// Some pauses need more than 31 bits.
    pub long_gaps: bool,
    /// Some calls have an argument.
    pub arguments: bool,
    /// Some calls end in a tail exit.
    pub tail_calls: bool,
    /// The program logs custom events, where the layout has them.
    pub events: bool,
    /// Some calls are unwound.
    pub exceptions: bool,
    /// Each thread's log begins and ends in mid-call.
    pub ragged: bool,
}

impl Recipe {
    /// Complete calls and nothing else, in FDR version 5.
    pub fn plain(seed: u64) -> Self {
        Self {
            seed,
            layout: Layout::Fdr(5),
            threads: 1,
            functions: 8,
            calls: 300,
            buffer_size: 1 << 16,
            shuffled: false,
            long_gaps: false,
            arguments: false,
            tail_calls: false,
            events: false,
            exceptions: false,
            ragged: false,
        }
    }

    /// A random mix of everything. Eight seeds in a row cover every layout.
    pub fn mixed(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(!seed);
        let layout = (seed % 8) as u16;
        Self {
            seed,
            layout: if layout < 5 {
                Layout::Fdr(layout + 1)
            } else {
                Layout::Basic(layout - 4)
            },
            threads: random.u32(1..7),
            functions: random.u32(1..30),
            calls: random.usize(1..1500),
            buffer_size: 256 << random.u32(..6),
            shuffled: random.bool(),
            long_gaps: random.bool(),
            arguments: random.bool(),
            tail_calls: random.bool(),
            events: random.bool(),
            exceptions: random.bool(),
            ragged: random.bool(),
        }
    }
}

/// What the log shows of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// Both its records.
    Complete,
    /// Its entry, and the exit of a caller, which is given as its end.
    Unwound,
    /// Its exit, which is given as its start too.
    EntryLost,
    /// Its entry. The thread's last record is given as its end.
    Unfinished,
}

/// A call that the program made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrueCall {
    /// Its thread.
    pub tid: u32,
    /// Its first tick.
    pub start: u64,
    /// The functions from the outermost caller whose entry is in the log down to its own.
    pub path: Vec<u32>,
    /// Its last tick.
    pub end: u64,
    /// The ticks in which it was the innermost call.
    pub self_ticks: u64,
    /// Its logged argument.
    pub argument: Option<u64>,
    /// What the log shows of it.
    pub fate: Fate,
}

/// A log, and the truth about it.
#[derive(Clone, Debug)]
pub struct Generated {
    /// The file.
    pub bytes: Vec<u8>,
    /// Every call with a record in it, sorted.
    pub calls: Vec<TrueCall>,
    /// The tid, tick and payload of every custom event in it, sorted.
    pub events: Vec<(u32, u64, Vec<u8>)>,
}

/// The process of all threads, in the versions that have one. Tids count on from it.
pub const PID: u32 = 4000;

/// Makes the log that `recipe` describes.
pub fn generate(recipe: &Recipe) -> Generated {
    let mut random = fastrand::Rng::with_seed(recipe.seed);
    let runs: Vec<_> = (0..recipe.threads)
        .map(|index| program::run(recipe, PID + index, &mut random))
        .collect();
    let bytes = bytes::write(recipe, &runs, &mut random);
    let mut calls: Vec<_> = runs.iter().flat_map(|run| run.calls.clone()).collect();
    calls.sort();
    let events = runs.iter().flat_map(|run| {
        run.records
            .iter()
            .filter_map(|(tick, record)| match record {
                program::Record::Event(payload) => Some((run.tid, *tick, payload.clone())),
                program::Record::Function { .. } => None,
            })
    });
    Generated {
        bytes,
        calls,
        events: events.collect(),
    }
}
