//! Names the pieces of a walk, and adds up those that are alike.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::Range;

use fdr_indexer::{Clock, Frames, Sample, Wait};
use rustc_hash::FxHashMap;

use super::chain::{Activity, Basis, Blocking, Link, Track};
use super::names::Names;
use super::records::Records;
use super::traced::{Traced, moment};
use super::walk::{Piece, Step};
use crate::frames::Line;
use crate::paths::Paths;

/// Numbers values in the order in which they are first seen.
pub(super) struct Interner<T> {
    pub values: Vec<T>,
    ids: FxHashMap<T, usize>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            ids: FxHashMap::default(),
        }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    fn id(&mut self, value: T) -> usize {
        *self.ids.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

/// A node of [`Tables::paths`], and the line in its last function.
pub(super) type Place = (u32, Option<Line>);

/// A hop with all that lead to it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub parent: Option<usize>,
    pub track: Track,
    pub place: Place,
    pub wait: Option<usize>,
    pub link: Link,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Leaf {
    pub route: Option<usize>,
    pub track: Track,
    pub activity: Activity,
    pub wait: Option<usize>,
    pub place: Place,
    pub basis: Basis,
    /// Where the track stood when it ended the last hop.
    pub wake_node: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub ticks: u64,
    /// Waits, or else holds.
    pub count: u64,
    pub samples: u64,
    /// The releases or signals that the time led up to.
    pub holds: u64,
    /// The calls that have the leaf.
    pub calls: u64,
}

/// A part of a piece.
struct Share {
    ticks: u64,
    place: Place,
    basis: Basis,
    samples: u64,
}

pub(super) type Leaves = FxHashMap<Leaf, Amount>;

/// What the numbers in leaves stand for.
#[derive(Default)]
pub(super) struct Tables {
    /// Of the ids of [`Names`].
    pub paths: Paths,
    pub routes: Interner<Route>,
    pub waits: Interner<Blocking>,
}

/// The samples of the piece's track just before and after it, within its span.
fn around<'r, 'a>(
    records: &'r Records<'a>,
    Piece {
        at, ticks, span, ..
    }: &Piece<'_, '_>,
) -> (Option<&'r Sample<'a>>, Option<&'r Sample<'a>>) {
    let before = records.samples(at.track, &(span.start..ticks.start));
    let after = records.samples(at.track, &(ticks.end..span.end));
    (before.last(), after.first())
}

/// The times whose traced calls [`Namer`] will ask for.
pub(super) fn times_to_name(
    records: &Records<'_>,
    steps: &[Step<'_, '_>],
    pieces: &[Piece<'_, '_>],
) -> FxHashMap<Track, Vec<Range<u64>>> {
    let mut asked = FxHashMap::<_, Vec<_>>::default();
    for step in steps {
        asked.entry(step.track).or_default().push(moment(step.tick));
    }
    for piece @ Piece {
        at,
        ticks,
        wait,
        fault_tick,
        ..
    } in pieces
    {
        let own = asked.entry(at.track).or_default();
        own.push(if wait.is_some() {
            moment(ticks.start)
        } else {
            ticks.clone()
        });
        let (before, after) = around(records, piece);
        let samples = records.samples(at.track, ticks).iter();
        let samples = samples.chain(before).chain(after).map(|it| it.tick);
        let ticks = samples.chain(at.wake.map(|it| it.tick)).chain(*fault_tick);
        own.extend(ticks.map(moment));
    }
    asked
}

pub(super) struct Namer<'n, 'a> {
    pub records: &'n Records<'a>,
    pub traced: Traced,
    pub names: &'n mut Names<'a>,
    pub clock: &'n Clock,
    pub tables: Tables,
    /// By log, traced node and stack.
    pub places: FxHashMap<(usize, u32, Frames<'a>), Place>,
    /// By step.
    pub routes: Vec<Option<usize>>,
}

impl<'a> Namer<'_, 'a> {
    fn place(&mut self, log: usize, traced: u32, frames: Frames<'a>) -> Place {
        let place = self.places.entry((log, traced, frames)).or_insert_with(|| {
            let traced = self.names.traced(&self.traced.paths.path(traced));
            let stack = self.names.stack((log, frames)).clone();
            let path = self.names.merge(&traced, &stack.path);
            let node =
                (path.iter()).fold(Paths::ROOT, |node, &id| self.tables.paths.child(node, id));
            (node, stack.line)
        });
        place.clone()
    }

    fn place_at(&mut self, track: Track, tick: u64, frames: Frames<'a>) -> Place {
        self.place(track.log, self.traced.at(track, tick), frames)
    }

    /// A sample's place ends in the function of the C library that it lies under, if any.
    fn sampled_place(&mut self, track: Track, tick: u64, frames: Frames<'a>) -> Place {
        let (node, line) = self.place_at(track, tick, frames);
        let callee = self.names.stack((track.log, frames)).libc_callee;
        (
            callee.map_or(node, |id| self.tables.paths.child(node, id)),
            line,
        )
    }

    /// A place that goes no deeper than the traced calls owes nothing to the `other` basis.
    fn basis(&self, place: &Place, traced: &Place, other: Basis) -> Basis {
        let last = |node| (node != Paths::ROOT).then(|| self.tables.paths.function(node));
        if last(place.0) == last(traced.0) {
            Basis::Recorded
        } else {
            other
        }
    }

    fn blocking(&mut self, wait: &Wait<'_>) -> usize {
        self.tables.waits.id(Blocking {
            call: String::from_utf8_lossy(wait.call).into(),
            target: String::from_utf8_lossy(wait.target).into(),
            kind: wait.kind,
        })
    }

    pub(super) fn name_steps(&mut self, steps: &[Step<'_, 'a>]) {
        for step in steps {
            let parent = step.parent.and_then(|index| self.routes[index]);
            // Threads that are parked on one lock wake each other in turn, each on its own futex. One that was ahead
            // in that queue only passes the lock on.
            let mut parked = |step: &Step<'_, 'a>| {
                let wait = step.wait.filter(|_| step.link == Link::Held)?;
                let is_parked = self.names.stack((step.track.log, wait.frames)).is_parked;
                let later = self
                    .records
                    .tracks
                    .get(&step.track)?
                    .parked_at
                    .get(&wait.start_tick);
                is_parked.then_some(*later.unwrap_or(&wait.start_tick))
            };
            let behind = step.parent.and_then(|index| parked(&steps[index]));
            if parked(step)
                .zip(behind)
                .is_some_and(|(own, behind)| own <= behind)
            {
                self.routes.push(parent);
                continue;
            }
            let frames = step.wait.map(|wait| wait.frames).unwrap_or_default();
            let route = Route {
                parent,
                track: step.track,
                place: self.place_at(step.track, step.tick, frames),
                wait: step.wait.map(|wait| self.blocking(wait)),
                link: step.link,
            };
            self.routes.push(Some(self.tables.routes.id(route)));
        }
    }

    /// The leaves of one interval.
    pub(super) fn leaves(&mut self, pieces: &[Piece<'_, 'a>]) -> Leaves {
        let (mut leaves, mut last_counted) = (Leaves::default(), FxHashMap::default());
        let mut last_holds = FxHashMap::default();
        for piece in pieces {
            let at = piece.at;
            let wake = at
                .wake
                .map(|it| self.place_at(at.track, it.tick, it.frames));
            let wait = piece.wait.map(|wait| self.blocking(wait));
            // Several pieces may be of one wait, or of one hold.
            let unit = piece
                .wait
                .map(|it| it.start_tick)
                .or(at.wake.map(|it| it.tick));
            let mut is_new = last_counted.insert((at.track, piece.activity), unit) != Some(unit);
            let hold = at.wake.map(|it| it.tick);
            let mut is_new_hold = last_holds.insert((at.track, piece.activity), hold) != Some(hold);
            for Share {
                ticks,
                place,
                basis,
                samples,
            } in self.places_of(piece)
            {
                let leaf = Leaf {
                    route: at.step.and_then(|index| self.routes[index]),
                    track: at.track,
                    activity: piece.activity,
                    wait,
                    place,
                    basis,
                    wake_node: wake.as_ref().map_or(Paths::ROOT, |it| it.0),
                };
                let amount = leaves.entry(leaf).or_default();
                amount.ticks = amount.ticks.saturating_add(ticks);
                amount.samples += samples;
                amount.calls = 1;
                amount.holds += u64::from(std::mem::take(&mut is_new_hold));
                amount.count += u64::from(std::mem::take(&mut is_new));
            }
        }
        leaves
    }

    /// Where the piece's time went, the most first.
    fn places_of(&mut self, piece: &Piece<'_, 'a>) -> Vec<Share> {
        let (track, all) = (piece.at.track, piece.ticks.end - piece.ticks.start);
        let share = |ticks, place, basis| Share {
            ticks,
            place,
            basis,
            samples: 0,
        };
        if let Some(wait) = piece.wait {
            let place = self.place_at(track, piece.ticks.start, wait.frames);
            return vec![share(all, place, Basis::Recorded)];
        }
        if let Some(fault) = (piece.fault_tick).and_then(|tick| self.records.fault(track, tick)) {
            let place = self.sampled_place(track, fault.tick, fault.frames);
            return vec![share(all, place, Basis::Recorded)];
        }
        let mut samples = FxHashMap::<_, Vec<_>>::default();
        for sample in self.records.samples(track, &piece.ticks) {
            let node = self.traced.at(track, sample.tick);
            samples.entry(node).or_default().push(sample);
        }
        let mut shares = Vec::new();
        for (node, mut left) in self.traced.during(track, &piece.ticks) {
            let traced = self.place(track.log, node, Frames::default());
            let samples = samples.remove(&node).unwrap_or_default();
            let each = left / samples.len().max(1) as u64;
            for sample in &samples {
                // A few samples in a long time do not show that the thread ran throughout.
                let ticks = each.min(self.clock.ticks(sample.value).saturating_mul(4));
                let place = self.sampled_place(track, sample.tick, sample.frames);
                let basis = self.basis(&place, &traced, Basis::Sampled);
                shares.push(Share {
                    samples: 1,
                    ..share(ticks, place, basis)
                });
                left -= ticks;
            }
            let wake = (piece.at.wake).filter(|it| self.traced.at(track, it.tick) == node);
            let (place, basis) = match (self.nearby_sample(piece, node), wake) {
                _ if piece.activity == Activity::NotStarted => (traced.clone(), Basis::Recorded),
                (Some(it), _) => (
                    self.sampled_place(track, it.tick, it.frames),
                    Basis::Sampled,
                ),
                (_, Some(wake)) => (self.place(track.log, node, wake.frames), Basis::Wake),
                _ => (traced.clone(), Basis::Recorded),
            };
            let basis = self.basis(&place, &traced, basis);
            shares.extend((left > 0).then(|| share(left, place, basis)));
        }
        shares.sort_by_key(|it| Reverse(it.ticks));
        shares
    }

    /// A thread that is preempted stays where it is, so the samples around that time show the place. They also do
    /// for one that takes a CPU in turns too short to be sampled each.
    fn nearby_sample(&self, piece: &Piece<'_, 'a>, node: u32) -> Option<Sample<'a>> {
        let (track, (before, after)) = (piece.at.track, around(self.records, piece));
        let mut around = before.into_iter().chain(after);
        let found = around.find(|it| self.traced.at(track, it.tick) == node);
        found
            .filter(|_| piece.activity != Activity::Blocked)
            .copied()
    }
}
