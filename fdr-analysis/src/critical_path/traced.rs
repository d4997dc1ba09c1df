//! The traced calls that threads were in during some times, from one pass over the log.

use std::ops::Range;

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, EntryOrigin, LogSet, Thread};
use rustc_hash::FxHashMap;

use super::chain::Track;
use super::records::{track, within};
use crate::Error;
use crate::paths::Paths;

/// Deeper calls count as their caller.
const MAX_DEPTH: usize = 256;
/// Further paths do too.
const MAX_PATHS: usize = 1 << 20;

/// A cell's start, a node, and the ticks on that path within the cell.
type Share = (u64, u32, u64);

pub(super) struct Traced {
    pub paths: Paths,
    /// In order.
    shares: FxHashMap<Track, Vec<Share>>,
}

/// The times that were asked for, cut at each other's edges.
fn cells(asked: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let mut edges = Vec::from_iter(asked.iter().flat_map(|it| [(it.start, 1), (it.end, -1)]));
    edges.sort_unstable();
    let mut open = 0;
    let cells = edges.windows(2).filter_map(|pair| {
        open += pair[0].1;
        (open > 0 && pair[0].0 < pair[1].0).then_some(pair[0].0..pair[1].0)
    });
    cells.collect()
}

impl Traced {
    pub(super) fn of(
        logs: &LogSet,
        asked: FxHashMap<Track, Vec<Range<u64>>>,
    ) -> Result<Self, Error> {
        let cells = FxHashMap::from_iter(asked.into_iter().map(|(track, it)| (track, cells(it))));
        let mut traced = Self {
            paths: Paths::new(),
            shares: FxHashMap::default(),
        };
        for visitor in logs.fold_calls(|log| Collector {
            all: &cells,
            track: track(log, 0, 0),
            cells: &[],
            stack: Vec::new(),
            nodes: Vec::new(),
            tick: 0,
            paths: Paths::new(),
            ticks: FxHashMap::default(),
        })? {
            let nodes = traced.paths.merge(&visitor.paths);
            for ((track, cell, node), ticks) in visitor.ticks {
                let share = (cell, nodes[node as usize], ticks);
                traced.shares.entry(track).or_default().push(share);
            }
        }
        traced.shares.values_mut().for_each(|it| it.sort_unstable());
        Ok(traced)
    }

    /// The ticks on each path, for a time that was asked for. The root has those outside any call.
    pub(super) fn during(&self, track: Track, ticks: &Range<u64>) -> FxHashMap<u32, u64> {
        let (mut by_node, mut left) = (FxHashMap::default(), ticks.end - ticks.start);
        let all = self.shares.get(&track).map_or(&[][..], Vec::as_slice);
        for &(_, node, ticks) in within(all, ticks, |share| share.0) {
            *by_node.entry(node).or_default() += ticks.min(left);
            left -= ticks.min(left);
        }
        if left > 0 {
            *by_node.entry(Paths::ROOT).or_default() += left;
        }
        by_node
    }

    /// The path at a tick whose [`moment`] was asked for.
    pub(super) fn at(&self, track: Track, tick: u64) -> u32 {
        let all = self.shares.get(&track).map_or(&[][..], Vec::as_slice);
        let found = within(all, &moment(tick), |share| share.0).first();
        found.map_or(Paths::ROOT, |share| share.1)
    }
}

pub(super) fn moment(tick: u64) -> Range<u64> {
    tick..tick.saturating_add(1)
}

struct Collector<'c> {
    all: &'c FxHashMap<Track, Vec<Range<u64>>>,
    track: Track,
    /// The thread's cells that have not ended.
    cells: &'c [Range<u64>],
    stack: Vec<u32>,
    /// The nodes of the outer part of the stack. The others are looked up only inside a cell.
    nodes: Vec<u32>,
    tick: u64,
    paths: Paths,
    ticks: FxHashMap<(Track, u64, u32), u64>,
}

impl Collector<'_> {
    #[inline]
    fn pass_time(&mut self, to: u64) {
        if self.cells.first().is_some_and(|cell| cell.start < to) {
            self.count(to);
        }
        self.tick = self.tick.max(to);
    }

    fn count(&mut self, to: u64) {
        while let Some(cell) = self.cells.first().filter(|cell| cell.start < to) {
            let ticks = cell.end.min(to).saturating_sub(cell.start.max(self.tick));
            if ticks > 0 && !self.stack.is_empty() {
                let key = (self.track, cell.start, self.node());
                *self.ticks.entry(key).or_default() += ticks;
            }
            if cell.end > to {
                break;
            }
            self.cells = &self.cells[1..];
        }
    }

    fn node(&mut self) -> u32 {
        let mut node = self.nodes.last().copied().unwrap_or(Paths::ROOT);
        for &function in self.stack.iter().take(MAX_DEPTH).skip(self.nodes.len()) {
            node = match self.paths.len() {
                ..MAX_PATHS => self.paths.child(node, function),
                _ => self.paths.get(node, function).unwrap_or(node),
            };
            self.nodes.push(node);
        }
        node
    }
}

impl<'a> CallVisitor<'a> for Collector<'_> {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.track = track(self.track.log, thread.pid(), thread.tid());
        self.cells = self.all.get(&self.track).map_or(&[], Vec::as_slice);
        self.stack.clear();
        self.nodes.clear();
        self.tick = 0;
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, (): &mut ()) {
        match entry.origin {
            // Another visitor has counted the time until then.
            EntryOrigin::Resumed => self.tick = entry.seen_tick,
            _ => self.pass_time(entry.tick),
        }
        self.stack.push(entry.function);
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        // The thread is still in a call that was open at its last record.
        let is_open = call.status == CallStatus::Unfinished;
        self.pass_time(if is_open { u64::MAX } else { call.end_tick });
        self.stack.pop();
        self.nodes.truncate(self.stack.len());
    }
}
