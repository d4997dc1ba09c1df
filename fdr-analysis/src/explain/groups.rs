//! Sorts slow calls into groups that are slow for the same reason.

use std::cmp::Reverse;

use fdr_indexer::Clock;
use rustc_hash::FxHashMap;

use super::cause_kind::{CauseKind, RARE_SHARE};
use super::causes::{Cause, Comparison, Means};
use super::preemption::{Classifier, Origin};
use super::profile::{Profile, Sums};
use super::subtree::Subtree;
use crate::TimedCall;
use crate::critical_path::{CriticalPath, RootCause, Walks};
use crate::off_cpu::Schedule;

/// Further groups are lumped together.
const MAX_GROUPS: usize = 6;

/// What holds a [`Group`] together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupKind {
    /// Its calls lost most of their time to the same root cause, or on the same paths in the same way.
    SameCause,
    /// Its calls paused at several places, at none more often than by chance, as when a thread is preempted.
    /// Or their threads' states show that they were.
    ScatteredPauses,
    /// Nothing: these calls fit no other group.
    Rest,
}

/// Slow calls with a common cause.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// What they have in common.
    pub kind: GroupKind,
    /// How many there are.
    pub calls: u64,
    /// Their mean duration.
    pub mean_ticks: u64,
    /// The slowest few.
    pub slowest: Vec<TimedCall>,
    /// The largest first.
    pub causes: Vec<Cause>,
    /// The largest cause of the slowest call alone.
    pub slowest_cause: Option<Cause>,
    /// The function that most of them lie under.
    pub subtree: Option<Subtree>,
    /// How much of a mean call lies before the oldest record.
    pub overwritten_ticks: u64,
    /// How much more of a mean slow call is the cost of recording its events. No path has that time.
    pub recorder_ticks: u64,
    /// What held them up, on any thread.
    pub critical_path: CriticalPath,
}

/// The first few calls of `profiles`.
pub(super) fn examples(profiles: &[&Profile]) -> Vec<TimedCall> {
    profiles
        .iter()
        .take(10)
        .map(|profile| profile.call.clone())
        .collect()
}

/// Where a call's extra time went, in thousandths of it.
struct Signature {
    shares: FxHashMap<(u32, CauseKind), u32>,
    /// Set if a third or more of the extra time is one silence, on a path that typical calls take. It is
    /// the fraction of their time that typical calls spend on that path. A third is enough, since cold
    /// caches after a pause add more time elsewhere.
    pause_exposure: Option<f64>,
    origin: Origin,
}

impl Signature {
    fn of(comparison: &Comparison<'_>, classifier: &Classifier<'_>, profile: &Profile) -> Self {
        let extra = |node: u32, ticks: u64| {
            ticks.saturating_sub(comparison.typical(node).self_ticks as u64) as u128
        };
        let total: u128 = profile
            .usage
            .iter()
            .map(|(node, usage)| extra(*node, usage.self_ticks))
            .sum();
        let overwritten = profile
            .usage
            .iter()
            .map(|(_, usage)| usage.overwritten_ticks);
        let overwritten = u128::from(overwritten.max().unwrap_or(0));
        let exposure = |node: u32| {
            comparison.typical(node).measured_ticks / comparison.typical_ticks().max(1) as f64
        };
        let pause_exposure = profile
            .usage
            .iter()
            .filter(|(node, _)| comparison.typical(*node).share >= RARE_SHARE)
            .filter(|(node, usage)| extra(*node, usage.longest_silence) * 3 > total + overwritten)
            .map(|(node, _)| exposure(*node))
            .reduce(f64::min);
        let shares = profile.usage.iter().filter_map(|&(node, usage)| {
            let share = (extra(node, usage.self_ticks) * 1000 / total.max(1)) as u32;
            (share > 0).then(|| {
                (
                    (node, comparison.kind(node, &Means::new(usage.into(), 1))),
                    share,
                )
            })
        });
        Self {
            shares: shares.collect(),
            pause_exposure,
            origin: classifier.origin(profile, pause_exposure),
        }
    }

    fn overlap(&self, other: &Self) -> u32 {
        self.shares
            .iter()
            .filter_map(|(key, &share)| Some(share.min(*other.shares.get(key)?)))
            .sum()
    }
}

type SignedProfile<'p> = (Signature, &'p Profile);

/// Calls that resemble the first of them.
type Cluster<'p> = (Signature, Vec<&'p Profile>);

/// How unlikely it is that `hits` or more of `pauses` fall by chance on a path that takes the fraction
/// `exposure` of the time. It is the negative natural logarithm of the Chernoff bound.
pub(super) fn surprisal(hits: usize, pauses: usize, exposure: f64) -> f64 {
    let rate = hits as f64 / pauses as f64;
    if hits == 1 || rate <= exposure {
        return 0.0;
    }
    let term = |seen: f64, expected: f64| {
        if seen > 0.0 {
            seen * (seen / expected).ln()
        } else {
            0.0
        }
    };
    pauses as f64 * (term(rate, exposure) + term(1.0 - rate, 1.0 - exposure))
}

/// Returns the clusters of pauses that chance explains, and then the other clusters.
///
/// Preemption strikes each place in proportion to the time spent there, so the busiest function
/// collects the most pauses without being their cause.
fn split_off_scattered(clusters: Vec<Cluster<'_>>) -> (Vec<Cluster<'_>>, Vec<Cluster<'_>>) {
    /// About one chance in a thousand.
    const MAX_SURPRISAL: f64 = 7.0;
    /// On a path that takes most of the time, real waits cannot be told from chance.
    const MAX_EXPOSURE: f64 = 0.5;
    const MIN_PLACES: usize = 3;

    let (mut scattered, mut others): (Vec<_>, Vec<_>) = clusters
        .into_iter()
        .partition(|(first, _)| first.origin == Origin::Chance);
    // A real cause inflates the number of pauses, so the rest are judged again without it.
    loop {
        let pauses = scattered.iter().map(|(_, members)| members.len()).sum();
        let real: Vec<_> = scattered
            .extract_if(.., |(first, members)| {
                first.pause_exposure.is_some_and(|exposure| {
                    surprisal(members.len(), pauses, exposure) > MAX_SURPRISAL
                })
            })
            .collect();
        if real.is_empty() {
            break;
        }
        others.extend(real);
    }
    if scattered.len() < MIN_PLACES {
        others.append(&mut scattered);
    }
    others.extend(scattered.extract_if(.., |(first, members)| {
        members.len() > 1 && first.pause_exposure > Some(MAX_EXPOSURE)
    }));
    (scattered, others)
}

/// Returns the calls whose pauses are far longer than the others', and then the rest. `calls` are slowest
/// first.
///
/// Jitter and a long wait have different causes, even at one place.
fn split_off_long_pauses<'p>(
    calls: Vec<SignedProfile<'p>>,
    clock: &Clock,
) -> (Vec<SignedProfile<'p>>, Vec<SignedProfile<'p>>) {
    /// Preemption by itself lasts anything up to a few time slices.
    const MIN_NANOSECONDS: u64 = 10_000_000;
    const MIN_RATIO: u64 = 10;

    let pause_ticks = |(signature, profile): &SignedProfile<'_>| {
        signature
            .pause_exposure
            .map(|_| profile.call.duration_ticks)
    };
    let pauses: Vec<_> = calls.iter().filter_map(pause_ticks).collect();
    let gap = pauses.windows(2).rfind(|pair| {
        clock.nanoseconds(pair[0]) >= MIN_NANOSECONDS && pair[0] / MIN_RATIO >= pair[1]
    });
    calls
        .into_iter()
        .partition(|call| gap.is_some_and(|gap| pause_ticks(call) >= Some(gap[0])))
}

/// Each call joins the cluster whose first call it resembles most, if they share half their extra time.
fn cluster(mut calls: Vec<SignedProfile<'_>>) -> Vec<Cluster<'_>> {
    // Calls with a cause in their own code go first, so that none joins a cluster of chance pauses.
    calls.sort_by_key(|(signature, _)| signature.origin);
    let mut clusters: Vec<Cluster<'_>> = Vec::new();
    for (signature, profile) in calls {
        let overlaps = clusters
            .iter_mut()
            .map(|(first, members)| (signature.overlap(first), members));
        match overlaps
            .filter(|(overlap, _)| *overlap >= 500)
            .min_by_key(|(overlap, _)| Reverse(*overlap))
        {
            Some((_, members)) => members.push(profile),
            None => clusters.push((signature, vec![profile])),
        }
    }
    clusters
}

/// Each call joins the first cluster whose root cause resembles its own.
fn cluster_by_root<'p>(
    calls: impl Iterator<Item = (RootCause, &'p Profile)>,
) -> Vec<Vec<&'p Profile>> {
    let mut clusters: Vec<(RootCause, Vec<_>)> = Vec::new();
    for (cause, profile) in calls {
        match clusters.iter_mut().find(|it| it.0.resembles(&cause)) {
            Some((_, members)) => members.push(profile),
            None => clusters.push((cause, vec![profile])),
        }
    }
    clusters.into_iter().map(|(_, members)| members).collect()
}

/// Parts calls that stood at one place by what their samples show there. Those with too few join the first part.
fn split_by_samples(
    members: Vec<&Profile>,
    path_of: impl Fn(&[&Profile]) -> CriticalPath,
) -> Vec<Vec<&Profile>> {
    let (mut sampled, mut others) = (Vec::new(), Vec::new());
    for profile in members {
        match path_of(&[profile])
            .root_cause()
            .filter(|it| it.is_sampled())
        {
            Some(cause) => sampled.push((cause.clone(), profile)),
            None => others.push(profile),
        }
    }
    let mut parts = cluster_by_root(sampled.into_iter());
    match parts.first_mut() {
        Some(first) => first.append(&mut others),
        None => parts.push(others),
    }
    parts
}

/// Groups `profiles`, which are slowest first. Returns no groups if all have the same cause.
pub(super) fn by_cause(
    comparison: &Comparison<'_>,
    profiles: &[&Profile],
    schedules: &[Schedule],
    walks: Option<&Walks>,
    clock: &Clock,
) -> Vec<Group> {
    let classifier = Classifier::new(comparison, profiles, schedules, clock);
    let path_of = |members: &[&Profile]| {
        let index = |it: &&Profile| profiles.partition_point(|p| p.call.rank() < it.call.rank());
        let path = walks.map(|walks| walks.critical_path(members.iter().map(index)));
        path.unwrap_or_default()
    };
    let (mut held_up, mut own) = (Vec::new(), Vec::new());
    for &profile in profiles {
        let path = path_of(&[profile]);
        match path.root_cause().filter(|_| path.is_held_up) {
            Some(cause) => held_up.push((cause.clone(), profile)),
            None => own.push(profile),
        }
    }
    let same_cause = |members| (GroupKind::SameCause, members);
    let mut groups = Vec::from_iter(
        cluster_by_root(held_up.into_iter())
            .into_iter()
            .map(same_cause),
    );
    let (preempted, others): (Vec<_>, Vec<_>) = own
        .iter()
        .map(|&profile| (Signature::of(comparison, &classifier, profile), profile))
        .partition(|(signature, _)| signature.origin == Origin::Preempted);
    let (long_pauses, others) = split_off_long_pauses(others, clock);
    let preempted = cluster(preempted);
    if !preempted.is_empty() {
        let kind = match preempted.len() {
            1 => GroupKind::SameCause,
            _ => GroupKind::ScatteredPauses,
        };
        let members = preempted.into_iter().flat_map(|(_, members)| members);
        groups.push((kind, members.collect::<Vec<_>>()));
    }
    for calls in [long_pauses, others] {
        let (scattered, clusters) = split_off_scattered(cluster(calls));
        groups.extend(
            clusters
                .into_iter()
                .flat_map(|(_, members)| split_by_samples(members, path_of))
                .map(same_cause),
        );
        if !scattered.is_empty() {
            let members = scattered.into_iter().flat_map(|(_, members)| members);
            groups.push((GroupKind::ScatteredPauses, members.collect()));
        }
    }

    let extra = |profile: &&Profile| {
        u128::from(
            profile
                .call
                .duration_ticks
                .saturating_sub(comparison.typical_ticks()),
        )
    };
    groups.sort_by_cached_key(|(_, members)| Reverse(members.iter().map(extra).sum::<u128>()));
    if groups.len() > MAX_GROUPS {
        let rest = groups
            .drain(MAX_GROUPS - 1..)
            .flat_map(|(_, members)| members)
            .collect();
        groups.push((GroupKind::Rest, rest));
    }
    if matches!(groups[..], [(GroupKind::SameCause, _)]) {
        return Vec::new();
    }
    groups
        .into_iter()
        .map(|(kind, members)| summarise(comparison, kind, path_of(&members), members))
        .collect()
}

fn summarise(
    comparison: &Comparison<'_>,
    kind: GroupKind,
    critical_path: CriticalPath,
    mut members: Vec<&Profile>,
) -> Group {
    members.sort_by_key(|profile| profile.call.rank());
    let add_up = |profiles: &[&Profile]| {
        let mut sums = Sums::default();
        for profile in profiles {
            sums.add_call(profile.call.duration_ticks, profile.usage.iter().copied());
        }
        sums
    };
    let (sums, slowest) = (add_up(&members), add_up(&members[..1]));
    Group {
        kind,
        calls: sums.count,
        mean_ticks: sums.mean_ticks(),
        slowest: examples(&members),
        causes: comparison.causes(&sums),
        slowest_cause: comparison.causes(&slowest).into_iter().next(),
        subtree: comparison.subtree(&sums),
        overwritten_ticks: sums.overwritten_ticks(),
        recorder_ticks: comparison.recorder_ticks(&sums),
        critical_path,
    }
}
