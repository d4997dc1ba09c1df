//! Sorts slow calls into groups that are slow for the same reason.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::causes::{Cause, CauseKind, Comparison, Means};
use super::profile::{Profile, Sums};
use crate::TimedCall;

/// Further groups are lumped together.
const MOST_GROUPS: usize = 6;

/// What holds a [`Group`] together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupKind {
    /// Its calls lost most of their time on the same paths, in the same way.
    SameCause,
    /// Each of its calls paused at a place of its own, as when a thread is preempted.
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
    /// A third of it or more is one stretch without a record. Cold caches follow a pause, and add the rest.
    is_pause: bool,
}

impl Signature {
    fn of(comparison: &Comparison<'_>, profile: &Profile) -> Self {
        let extra = |node: u32, ticks: u64| {
            ticks.saturating_sub(comparison.typical(node).self_ticks as u64) as u128
        };
        let total: u128 = profile
            .usage
            .iter()
            .map(|(node, usage)| extra(*node, usage.self_ticks))
            .sum();
        let silent: u128 = profile
            .usage
            .iter()
            .map(|(node, usage)| extra(*node, usage.longest_silence))
            .max()
            .unwrap_or(0);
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
            is_pause: silent * 3 > total,
        }
    }

    fn overlap(&self, other: &Self) -> u32 {
        self.shares
            .iter()
            .filter_map(|(key, &share)| Some(share.min(*other.shares.get(key)?)))
            .sum()
    }
}

/// Groups `profiles`, which are slowest first. One group is no grouping, and gives none.
pub(super) fn by_cause(comparison: &Comparison<'_>, profiles: &[&Profile]) -> Vec<Group> {
    // Each call joins the group whose first call it resembles most, if they share half their extra time.
    let mut clusters: Vec<(Signature, Vec<&Profile>)> = Vec::new();
    for &profile in profiles {
        let signature = Signature::of(comparison, profile);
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

    // A pause that few other calls share says nothing about its place, if there are several such.
    let pauses: usize = clusters
        .iter()
        .filter(|(first, _)| first.is_pause)
        .map(|(_, members)| members.len())
        .sum();
    let is_stray = |(first, members): &(Signature, Vec<&Profile>)| {
        first.is_pause && (members.len() == 1 || members.len() * 5 < pauses)
    };
    let are_scattered = clusters.iter().filter(|cluster| is_stray(cluster)).count() >= 3;
    let (strays, clusters): (Vec<_>, Vec<_>) = clusters
        .into_iter()
        .partition(|cluster| are_scattered && is_stray(cluster));
    let mut groups: Vec<_> = clusters
        .into_iter()
        .map(|(_, members)| (GroupKind::SameCause, members))
        .collect();
    if are_scattered {
        groups.push((
            GroupKind::ScatteredPauses,
            strays
                .into_iter()
                .flat_map(|(_, members)| members)
                .collect(),
        ));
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
    if groups.len() > MOST_GROUPS {
        let rest = groups
            .drain(MOST_GROUPS - 1..)
            .flat_map(|(_, members)| members)
            .collect();
        groups.push((GroupKind::Rest, rest));
    }
    if matches!(groups[..], [(GroupKind::SameCause, _)]) {
        return Vec::new();
    }
    groups
        .into_iter()
        .map(|(kind, members)| summarise(comparison, kind, members))
        .collect()
}

fn summarise(comparison: &Comparison<'_>, kind: GroupKind, mut members: Vec<&Profile>) -> Group {
    members.sort_by_key(|profile| profile.call.rank());
    let mut sums = Sums::default();
    for profile in &members {
        sums.add_call(profile.call.duration_ticks, profile.usage.iter().copied());
    }
    Group {
        kind,
        calls: sums.count,
        mean_ticks: sums.mean_ticks(),
        slowest: examples(&members),
        causes: comparison.causes(&sums),
    }
}
