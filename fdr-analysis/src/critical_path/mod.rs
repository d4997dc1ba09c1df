//! Follows a slow call's waits to the threads that ended them, and on to the root cause.
//!
//! The walk cuts a call into pieces, in each of which one thread did one thing that the call waited for. The pieces
//! get names from traced calls and stacks, and are then summed by root cause and compared with those of typical calls.
//! [`Explanation::critical_path`](crate::Explanation::critical_path) has the result.

mod chain;
mod leaves;
pub(crate) mod names;
mod plumbing;
mod ranking;
mod records;
mod traced;
mod wakers;
mod walk;
mod weights;
mod yields;

use fdr_indexer::LogSet;
use rustc_hash::FxHashMap;

pub use chain::{
    Activity, Basis, Blocking, CriticalPath, Function, Hop, Link, RootCause, Segment, Site, Track,
};
pub(crate) use records::{Interval, track};

use crate::Error;
use crate::frames::{FrameTable, Lookup, MissingBinary};
use crate::off_cpu::Schedule;
use crate::wakes::Wakes;
use leaves::{Leaves, Namer, Tables};
use names::Names;
use ranking::{Means, Ranking};
use records::Records;
use traced::Traced;
use wakers::Wakers;
use walk::{Piece, Walker};

/// A thread that waits again this soon has only checked its condition.
const RECHECK_NS: u64 = 1_000_000;

/// The critical paths of some slow intervals.
pub(crate) struct Walks {
    ranking: Ranking,
    /// For the first of the slow intervals: all, unless they have too many records.
    slow: Vec<Leaves>,
    /// Of the first.
    segments: Vec<Segment>,
    pub missing: Vec<MissingBinary>,
}

impl Walks {
    /// `slow` is in order of importance. `schedules` has one for each log, or none.
    pub(crate) fn of(
        logs: &LogSet,
        schedules: &[Schedule],
        slow: &[Interval],
        typical: &[Interval],
        lookup: &Lookup,
    ) -> Result<Self, Error> {
        let (first, others) = slow.split_at(slow.len().min(1));
        let mut records = Records::of(logs, [first, typical, others].concat());
        let stacks = records.stacks().into_iter();
        let frames = stacks.flat_map(|(log, frames)| frames.iter().map(move |frame| (log, frame)));
        let mut names = Names::new(logs, FrameTable::of(logs, frames, lookup)?);
        wakers::classify_futexes(&mut records, &mut names);
        yields::include(&mut records, &mut names, schedules, logs.clock());

        let wakes = Vec::from_iter((0..logs.logs().len()).map(|log| {
            let tracks = records.tracks.iter().filter(|it| it.0.log == log);
            let wakes = tracks.clone().flat_map(|(_, own)| &own.wakes).copied();
            Wakes::new(wakes, tracks.flat_map(|(_, own)| &own.waits).copied())
        }));
        let wakers = Wakers::new(&records, &wakes, logs.clock().ticks(RECHECK_NS));
        let mut walker = Walker::new(&records, wakers, schedules);
        let walk = |interval| (!walker.is_full()).then(|| walker.walk(interval));
        let walked = Vec::from_iter(records.intervals.iter().map_while(walk));

        let is_excerpt = records.is_excerpt || walked.len() == 1 && walker.is_full();
        let Walker { steps, pieces, .. } = walker;
        let mut namer = Namer {
            records: &records,
            traced: Traced::of(logs, leaves::times_to_name(&records, &steps, &pieces))?,
            names: &mut names,
            clock: logs.clock(),
            tables: Tables::default(),
            places: FxHashMap::default(),
            routes: Vec::new(),
        };
        namer.name_steps(&steps);
        let mut slow = Vec::from_iter(walked.iter().map(|it| namer.leaves(&pieces[it.clone()])));
        let typical = first.len().min(slow.len())..slow.len().min(first.len() + typical.len());
        let typical = Vec::from_iter(slow.drain(typical));
        let tracks = records.tracks.keys().map(|&it| (it, records.identify(it)));
        let mut ranking = Ranking {
            tables: namer.tables,
            functions: names.functions().to_vec(),
            tracks: tracks.collect(),
            typical: Means::default(),
            is_excerpt,
        };
        ranking.typical = ranking.means(&Vec::from_iter(&typical));
        Ok(Self {
            ranking,
            slow,
            segments: segments(&records, &pieces[walked.first().cloned().unwrap_or(0..0)]),
            missing: names.table().missing().to_vec(),
        })
    }

    /// What held up the slow intervals with these indices. It has segments if the first is among them.
    pub(crate) fn critical_path(
        &self,
        indices: impl Iterator<Item = usize> + Clone,
    ) -> CriticalPath {
        let calls = Vec::from_iter(indices.clone().filter_map(|index| self.slow.get(index)));
        let mut path = self.ranking.rank(&calls);
        if { indices }.any(|index| index == 0) {
            path.segments.clone_from(&self.segments);
        }
        path
    }
}

fn segments(records: &Records<'_>, pieces: &[Piece<'_, '_>]) -> Vec<Segment> {
    let alike = pieces.chunk_by(|a, b| (a.at.track, a.activity) == (b.at.track, b.activity));
    let segment = |alike: &[Piece<'_, '_>]| Segment {
        track: records.identify(alike[0].at.track),
        start_tick: alike[0].ticks.start,
        end_tick: alike[alike.len() - 1].ticks.end,
        activity: alike[0].activity,
    };
    alike.map(segment).collect()
}
