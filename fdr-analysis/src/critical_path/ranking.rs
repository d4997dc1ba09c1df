//! Sums leaves by root cause, and compares them with those of typical calls.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::chain::{Basis, CriticalPath, Function, Hop, Link, RootCause, Site, Track};
use super::leaves::{Amount, Leaf, Leaves, Place, Route, Tables};
use super::weights::{Kind, Weights};
use crate::paths::Paths;

/// A cause is named by the innermost function that has this share of its kind of time.
const DOMINANT_SHARE: f64 = 0.6;
/// A cause with less of the extra time is not listed.
const MIN_SHARE: f64 = 0.02;
const MAX_CAUSES: usize = 8;
/// A convoy has at least this many holds in a call.
const MIN_CONVOY: f64 = 5.0;

/// A leaf, its amount in all calls, and its extra ticks in a mean call.
type Weighted<'l> = (&'l Leaf, Amount, f64);

/// A mean call's ticks.
#[derive(Default)]
pub(super) struct Means {
    by_kind: FxHashMap<Kind, f64>,
    by_path: FxHashMap<(Kind, u32), f64>,
}

pub(super) struct Ranking {
    pub tables: Tables,
    /// By the ids in the tables' paths.
    pub functions: Vec<Function>,
    /// With their incarnations.
    pub tracks: FxHashMap<Track, Track>,
    pub typical: Means,
    /// The only call had too many records, so a part of it was walked.
    pub is_excerpt: bool,
}

/// The key with the largest sum.
fn heaviest<K: Ord>(items: impl Iterator<Item = (K, f64)>) -> Option<K> {
    let mut sums = BTreeMap::<K, f64>::new();
    items.for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    let heaviest = sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    heaviest.map(|(key, _)| key)
}

fn add_up<'l>(calls: &[&'l Leaves]) -> BTreeMap<&'l Leaf, Amount> {
    let mut sums = BTreeMap::<_, Amount>::new();
    for (leaf, amount) in calls.iter().copied().flatten() {
        let sum = sums.entry(leaf).or_default();
        sum.ticks = sum.ticks.saturating_add(amount.ticks);
        sum.samples += amount.samples;
        sum.holds += amount.holds;
        sum.calls += amount.calls;
        sum.count += amount.count;
    }
    sums
}

impl Ranking {
    fn kind(&self, leaf: &Leaf) -> Kind {
        let call = leaf
            .wait
            .map(|id| self.tables.waits.values[id].call.clone());
        let last = leaf.route.map(|id| self.tables.routes.values[id].link);
        Kind {
            is_of_other_track: last.is_some(),
            has_taken_cpu: last == Some(Link::Preempted),
            activity: leaf.activity,
            call,
        }
    }

    /// What a leaf is compared by. Only sampled time has the outer frames, so running time goes by its function.
    fn key(&self, leaf: &Leaf) -> (Kind, u32) {
        let node = leaf.place.0;
        let function = (node != Paths::ROOT).then(|| self.tables.paths.function(node));
        (
            self.kind(leaf),
            if leaf.wait.is_some() {
                node
            } else {
                function.unwrap_or(u32::MAX)
            },
        )
    }

    pub(super) fn means(&self, calls: &[&Leaves]) -> Means {
        let mut means = Means::default();
        for (leaf, amount) in add_up(calls) {
            let (kind, ticks) = (self.kind(leaf), amount.ticks as f64 / calls.len() as f64);
            *means.by_kind.entry(kind).or_default() += ticks;
            *means.by_path.entry(self.key(leaf)).or_default() += ticks;
        }
        means
    }

    /// The causes of these calls' extra time. The result has no segments.
    pub(super) fn rank(&self, calls: &[&Leaves]) -> CriticalPath {
        let (all, slow, count) = (add_up(calls), self.means(calls), calls.len() as f64);
        let mut kinds = BTreeMap::<Kind, Vec<Weighted<'_>>>::new();
        for (&leaf, &amount) in &all {
            let key = self.key(leaf);
            let usual = self.typical.by_path.get(&key).unwrap_or(&0.0);
            let extra = amount.ticks as f64 / count * (1.0 - usual / slow.by_path[&key]);
            if extra > 0.0 {
                kinds.entry(key.0).or_default().push((leaf, amount, extra));
            }
        }
        // Time that merely moved between paths, as samples do by chance, is not extra.
        let mut extras = Vec::new();
        for (kind, leaves) in &mut kinds {
            let extra =
                (slow.by_kind[kind] - self.typical.by_kind.get(kind).unwrap_or(&0.0)).max(0.0);
            let scale = extra / leaves.iter().map(|it| it.2).sum::<f64>();
            leaves.iter_mut().for_each(|it| it.2 *= scale);
            extras.push((kind.clone(), extra));
        }
        let (total, weights) = (
            extras.iter().map(|it| it.1).sum::<f64>(),
            Weights::of(&extras, self.is_excerpt),
        );
        let mut causes = Vec::new();
        for mut leaves in kinds.into_values() {
            for _ in 0..MAX_CAUSES {
                if leaves.iter().map(|it| it.2).sum::<f64>() <= MIN_SHARE * total {
                    break;
                }
                let function = self.dominant_function(&leaves);
                let has_it = |it: &mut Weighted<'_>| {
                    function.is_none_or(|id| self.up_to(it.0, id).is_some())
                };
                let taken = Vec::from_iter(leaves.extract_if(.., has_it));
                causes.extend(self.cause(&taken, function, &all, count));
            }
        }
        let rank = |it: &RootCause| {
            it.extra_ticks as f64 * weights.of_tick(it.activity, it.has_taken_cpu())
        };
        causes.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        causes.retain(|cause| cause.extra_ticks as f64 >= MIN_SHARE * total);
        causes.truncate(MAX_CAUSES);
        let is_held_up = weights.is_held_up(&extras) && causes.iter().any(|it| !it.is_own_code());
        CriticalPath {
            causes,
            segments: Vec::new(),
            is_held_up,
        }
    }

    /// The innermost function with most of the time, or else the one with the most.
    fn dominant_function(&self, leaves: &[Weighted<'_>]) -> Option<u32> {
        let mut sums = BTreeMap::<u32, (f64, f64)>::new();
        for &(leaf, _, extra) in leaves {
            for (depth, function) in self.tables.paths.path(leaf.place.0).into_iter().enumerate() {
                let sum = sums.entry(function).or_default();
                *sum = (sum.0 + extra, sum.1 + extra * depth as f64);
            }
        }
        let enough = DOMINANT_SHARE * leaves.iter().map(|it| it.2).sum::<f64>();
        let key = |&(extra, depths): &(f64, f64)| (extra.min(enough), depths / extra);
        let best = sums.iter().max_by(|a, b| {
            let (a, b) = (key(a.1), key(b.1));
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        best.map(|(&function, _)| function)
    }

    /// The leaf's path as far as `function`, if it has that.
    fn up_to(&self, leaf: &Leaf, function: u32) -> Option<u32> {
        let paths = &self.tables.paths;
        let nodes = std::iter::successors(Some(leaf.place.0), |&node| Some(paths.parent(node)));
        (nodes.take_while(|&node| node != Paths::ROOT))
            .find(|&node| paths.function(node) == function)
    }

    fn site(&self, (node, line): &Place) -> Site {
        let path = self.tables.paths.path(*node).into_iter();
        let path = path.map(|id| self.functions[id as usize].clone()).collect();
        Site {
            path,
            line: line.clone(),
        }
    }

    /// From the call's own track on.
    fn routes(&self, last: Option<usize>) -> Vec<&Route> {
        let route = |id: Option<usize>| id.map(|id| &self.tables.routes.values[id]);
        let mut routes = Vec::from_iter(std::iter::successors(route(last), |it| route(it.parent)));
        routes.reverse();
        routes
    }

    fn cause(
        &self,
        leaves: &[Weighted<'_>],
        function: Option<u32>,
        all: &BTreeMap<&Leaf, Amount>,
        calls: f64,
    ) -> Option<RootCause> {
        let node_of = |leaf: &Leaf| {
            function
                .and_then(|id| self.up_to(leaf, id))
                .unwrap_or(Paths::ROOT)
        };
        let node = heaviest(leaves.iter().map(|it| (node_of(it.0), it.2)))?;
        let there = || leaves.iter().filter(|it| node_of(it.0) == node);
        let (track, route, wait) =
            heaviest(there().map(|it| ((it.0.track, it.0.route, it.0.wait), it.2)))?;
        let line = heaviest(
            there().map(|it| (it.0.place.1.clone().filter(|_| it.0.place.0 == node), it.2)),
        )?;
        let wake_path = self
            .tables
            .paths
            .path(heaviest(there().map(|it| (it.0.wake_node, it.2)))?);
        let basis = heaviest(there().map(|it| (it.0.basis, it.2)))?;
        let path = self.tables.paths.path(node);
        // A writer's wake-up has only one frame.
        let at_wake = wake_path
            .last()
            .and_then(|last| path.iter().position(|it| it == last));
        let shared = path
            .iter()
            .zip(&wake_path)
            .take_while(|(a, b)| a == b)
            .count();

        let mut hops = self.hops(route, leaves, all, calls);
        let activity = leaves.first()?.0.activity;
        // Work on the way to the wake-up itself is no other job, and neither is waiting for one.
        if let Some(hop) = hops.last_mut().filter(|hop| hop.link == Link::Queued)
            && (basis == Basis::Wake || shared == path.len() && wait.is_some())
        {
            hop.link = Link::Woke;
        }
        let mut calls_by_track = FxHashMap::<Track, u64>::default();
        let mut extras = FxHashMap::<Track, f64>::default();
        (leaves.iter()).for_each(|it| *extras.entry(it.0.track).or_default() += it.2);
        // Any thread has a CPU now and then, perhaps in the same function as the one that hogs it.
        let is_hogged = hops.last().is_some_and(|hop| hop.link == Link::Preempted);
        let least = if is_hogged { extras[&track] / 3.0 } else { 0.0 };
        for (leaf, amount, _) in leaves.iter().filter(|it| extras[&it.0.track] >= least) {
            let most = calls_by_track.entry(leaf.track).or_default();
            *most = amount.calls.max(*most);
        }
        let tracks = (calls_by_track.values().sum::<u64>() as f64 / calls)
            .round()
            .max(1.0) as usize;
        let mean =
            |of: fn(&Amount) -> u64| leaves.iter().map(|it| of(&it.1) as f64).sum::<f64>() / calls;
        let (count, holds) = (mean(|it| it.count), mean(|it| it.holds));
        let is_held = hops.last().is_some_and(|hop| hop.link == Link::Held);
        Some(RootCause {
            hops,
            track: self.tracks.get(&track).copied().unwrap_or(track),
            tracks,
            activity,
            wait: wait.map(|id| self.tables.waits.values[id].clone()),
            site: self.site(&(node, line)),
            outer_functions: at_wake.map_or(shared, |at| at + 1),
            basis,
            ticks: mean(|it| it.ticks).round() as u64,
            extra_ticks: leaves.iter().map(|it| it.2).sum::<f64>().round() as u64,
            count,
            holds,
            samples: leaves.iter().map(|it| it.1.samples).sum(),
            is_convoy: is_held && tracks > 1 && holds >= MIN_CONVOY,
        })
    }

    /// Each hop has the time of all leaves that went through a place where those of the cause did.
    fn hops(
        &self,
        route: Option<usize>,
        own: &[Weighted<'_>],
        all: &BTreeMap<&Leaf, Amount>,
        calls: f64,
    ) -> Vec<Hop> {
        let stops = |leaf: &Leaf| {
            let routes = self.routes(leaf.route).into_iter().enumerate();
            routes.map(|(depth, it)| (depth, it.place.clone(), it.wait))
        };
        let shared = BTreeSet::from_iter(own.iter().flat_map(|it| stops(it.0)));
        let mut ticks = FxHashMap::<usize, f64>::default();
        for (leaf, amount) in all.iter().filter(|_| route.is_some()) {
            // The time from a wake-up until the thread ran is part of its wait.
            let last = (self.routes(leaf.route).len(), leaf.place.clone(), leaf.wait);
            let stops = stops(leaf).chain(leaf.wait.map(|_| last));
            for (depth, ..) in stops.take_while(|stop| shared.contains(stop)) {
                *ticks.entry(depth).or_default() += amount.ticks as f64 / calls;
            }
        }
        let hop = |(depth, route): (usize, &Route)| Hop {
            track: self
                .tracks
                .get(&route.track)
                .copied()
                .unwrap_or(route.track),
            site: self.site(&route.place),
            wait: route.wait.map(|id| self.tables.waits.values[id].clone()),
            link: route.link,
            ticks: ticks.get(&depth).map_or(0, |ticks| ticks.round() as u64),
        };
        self.routes(route)
            .into_iter()
            .enumerate()
            .map(hop)
            .collect()
    }
}
