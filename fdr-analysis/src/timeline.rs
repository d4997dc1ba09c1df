//! The calls and events inside one call, as a bounded number of slices to draw.

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, Event, LogSet, Thread};

use crate::{Error, TimedCall};

/// Calls that lie this far below the chosen one, or further, are only counted.
pub const MAX_LEVELS: u32 = 64;
const MAX_SLICES: usize = 3000;
const MAX_EVENTS: usize = 100;

/// One call, or a run of short calls with the same caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// `None` for a run of calls of several functions.
    pub function: Option<u32>,
    /// 0 for the chosen call, 1 for its callees.
    pub level: u32,
    /// When the first call began.
    pub start_tick: u64,
    /// When the last call ended.
    pub end_tick: u64,
    /// How many calls it stands for, without their callees.
    pub calls: u64,
    /// That of the last call that is not complete, if there is one.
    pub status: CallStatus,
}

/// The result of [`timeline`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Timeline<'a> {
    /// At most 3,000, by level and then by time.
    pub slices: Vec<Slice>,
    /// Calls shorter than this are joined into runs, without their callees. 0 if all calls fit.
    pub resolution_ticks: u64,
    /// The call and all beneath it.
    pub calls: u64,
    /// Those that are [`MAX_LEVELS`] deep, or deeper.
    pub too_deep: u64,
    /// The first 100 events that the program logged in the call.
    pub events: Vec<Event<'a>>,
    /// How many it logged.
    pub event_count: u64,
}

/// The calls and events inside `call`.
pub fn timeline<'a>(logs: &'a LogSet, call: &TimedCall) -> Result<Timeline<'a>, Error> {
    let mut resolution_ticks = 0;
    loop {
        let collector = Collector {
            id: call.id,
            is_inside: false,
            is_full: false,
            found: Timeline {
                resolution_ticks,
                ..Timeline::default()
            },
        };
        let Collector {
            mut found, is_full, ..
        } = logs.visit_calls(call.log, collector)?;
        if !is_full {
            found.slices.sort_by_key(|slice| slice.level);
            return Ok(found);
        }
        // The loop ends, because at a coarse enough resolution there is only one slice.
        resolution_ticks = resolution_ticks
            .saturating_mul(4)
            .max(call.duration_ticks / 2000 + 1);
    }
}

struct Collector<'a> {
    id: u64,
    is_inside: bool,
    is_full: bool,
    found: Timeline<'a>,
}

/// An open call, which is the chosen one or inside it.
struct Open {
    level: u32,
    /// The slices from here on are inside it.
    first_slice: usize,
    /// The last slice is a run of its callees.
    has_run: bool,
}

impl Collector<'_> {
    fn add(&mut self, call: &Call<'_>, open: &Open, parent: Option<&mut Open>) {
        let Timeline {
            slices,
            resolution_ticks,
            ..
        } = &mut self.found;
        let is_short = call.elapsed_ticks() < *resolution_ticks;
        if is_short {
            slices.truncate(open.first_slice);
        }
        let follows_run =
            parent.is_some_and(|parent| std::mem::replace(&mut parent.has_run, is_short));
        // A silence between two short calls may be the very cause, so it ends the run.
        let run = slices.last_mut().filter(|run| {
            let silence = call.start_tick.saturating_sub(run.end_tick);
            is_short && follows_run && silence <= *resolution_ticks
        });
        if let Some(run) = run {
            run.function.take_if(|function| *function != call.function);
            run.end_tick = run.end_tick.max(call.end_tick);
            run.calls += 1;
            if call.status != CallStatus::Complete {
                run.status = call.status;
            }
        } else if slices.len() == MAX_SLICES {
            self.is_full = true;
        } else {
            slices.push(Slice {
                function: Some(call.function),
                level: open.level,
                start_tick: call.start_tick,
                end_tick: call.end_tick.max(call.start_tick),
                calls: 1,
                status: call.status,
            });
        }
    }
}

impl<'a> CallVisitor<'a> for Collector<'a> {
    type Frame = Option<Open>;

    fn begin_thread(&mut self, _: &'a Thread) -> Option<Open> {
        None
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut Option<Open>) -> Option<Open> {
        let level = match parent {
            Some(parent) => parent.level + 1,
            None if entry.id == self.id => 0,
            None => return None,
        };
        self.is_inside = true;
        Some(Open {
            level,
            first_slice: self.found.slices.len(),
            has_run: false,
        })
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, open: Option<Open>, parent: &mut Option<Open>) {
        let Some(open) = open else { return };
        self.is_inside = parent.is_some();
        self.found.calls += 1;
        if open.level >= MAX_LEVELS {
            self.found.too_deep += 1;
        } else if !self.is_full {
            self.add(call, &open, parent.as_mut());
        }
    }

    fn user_event(&mut self, event: &Event<'a>) {
        self.found.event_count += u64::from(self.is_inside);
        if self.is_inside && self.found.events.len() < MAX_EVENTS {
            self.found.events.push(*event);
        }
    }
}

/// The first of the whole calls of `function` whose duration is nearest to `ticks`.
///
/// A call inside another of the same function is chosen only if there is no other.
pub fn call_nearest(logs: &LogSet, function: u32, ticks: u64) -> Result<Option<TimedCall>, Error> {
    let visitors = logs.fold_calls(|log| Nearest {
        function,
        ticks,
        log,
        thread: (0, 0),
        best: None,
    })?;
    let found = visitors.into_iter().filter_map(|visitor| visitor.best);
    Ok(found.min_by_key(|(rank, _)| *rank).map(|(_, call)| call))
}

struct Nearest {
    function: u32,
    ticks: u64,
    log: usize,
    thread: (u32, u32),
    /// Ranked by whether it is nested, and then by its distance.
    best: Option<((bool, u64), TimedCall)>,
}

impl<'a> CallVisitor<'a> for Nearest {
    /// Whether this call or one around it is of the function.
    type Frame = bool;

    fn begin_thread(&mut self, thread: &'a Thread) -> bool {
        self.thread = (thread.pid(), thread.tid());
        false
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut bool) -> bool {
        *parent || entry.function == self.function
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, _: bool, is_nested: &mut bool) {
        if call.function == self.function
            && !call.cut_short
            && let Some(ticks) = call.duration_ticks()
        {
            let rank = (*is_nested, ticks.abs_diff(self.ticks));
            if self.best.as_ref().is_none_or(|(best, _)| rank < *best) {
                self.best = Some((rank, TimedCall::new(self.log, self.thread, call)));
            }
        }
    }
}
