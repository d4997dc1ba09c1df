//! Where one call's time went, path by path, and the sums of that over many calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fdr_indexer::EventCost;

use crate::TimedCall;

/// What one call did on one path.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Usage {
    pub calls: u64,
    /// Those made while the function was already running.
    pub recursive_calls: u64,
    pub self_ticks: u64,
    /// The longest part of the self time without a record.
    pub longest_silence: u64,
    /// Whether a call ended without an exit record.
    pub unwound: bool,
    /// The longest silence that began with a callee's tail exit, and that callee.
    pub after_tail_exit: (u64, u32),
    /// For how long a call had been open at the oldest record.
    pub overwritten_ticks: u64,
    /// How many silences the self time consists of. Each holds the cost of one event.
    pub steps: u64,
    /// What was taken out of the self time for them.
    pub recorder_ticks: u64,
}

impl Usage {
    /// Takes the recorder's time out, once the call is whole.
    #[inline]
    pub(super) fn without(mut self, cost: EventCost) -> Self {
        self.recorder_ticks = cost.part_of(self.self_ticks, self.steps);
        self.self_ticks -= self.recorder_ticks;
        self
    }

    /// Adds another part of the same call.
    pub(super) fn join(&mut self, other: &Self) {
        self.steps += other.steps;
        self.calls += other.calls;
        self.recursive_calls += other.recursive_calls;
        self.self_ticks = self.self_ticks.saturating_add(other.self_ticks);
        self.longest_silence = self.longest_silence.max(other.longest_silence);
        self.unwound |= other.unwound;
        self.after_tail_exit = self.after_tail_exit.max(other.after_tail_exit);
        self.overwritten_ticks = self.overwritten_ticks.max(other.overwritten_ticks);
    }
}

/// A call and the paths that it took, by node.
pub(super) struct Profile {
    pub call: TimedCall,
    pub usage: Vec<(u32, Usage)>,
}

/// The [`Usage`] of one path, added up over calls. Integers keep the sums independent of their order.
#[derive(Clone, Copy, Default)]
pub(super) struct PathSums {
    /// How many of the calls took the path.
    pub calls_with_path: u64,
    pub calls: u64,
    pub recursive_calls: u64,
    pub self_ticks: u64,
    pub longest_silence: u64,
    pub squared_self_ticks: u128,
    pub recorder_ticks: u64,
    pub unwound: bool,
    /// The part of `longest_silence` from silences that began with a tail exit.
    pub tail_silence: u64,
    /// The longest of those, and the callee that made the tail call.
    pub after_tail_exit: (u64, u32),
    pub overwritten_ticks: u64,
}

impl PathSums {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.calls_with_path += other.calls_with_path;
        self.recorder_ticks = self.recorder_ticks.saturating_add(other.recorder_ticks);
        self.unwound |= other.unwound;
        self.tail_silence = self.tail_silence.saturating_add(other.tail_silence);
        self.after_tail_exit = self.after_tail_exit.max(other.after_tail_exit);
        self.overwritten_ticks = self
            .overwritten_ticks
            .saturating_add(other.overwritten_ticks);
        self.calls += other.calls;
        self.recursive_calls += other.recursive_calls;
        self.self_ticks = self.self_ticks.saturating_add(other.self_ticks);
        self.longest_silence = self.longest_silence.saturating_add(other.longest_silence);
        self.squared_self_ticks = self
            .squared_self_ticks
            .saturating_add(other.squared_self_ticks);
    }
}

impl From<Usage> for PathSums {
    #[inline]
    fn from(
        Usage {
            calls,
            recursive_calls,
            self_ticks,
            longest_silence,
            unwound,
            after_tail_exit,
            overwritten_ticks,
            recorder_ticks,
            ..
        }: Usage,
    ) -> Self {
        let after_tail_exit = if after_tail_exit.0 == longest_silence {
            after_tail_exit
        } else {
            (0, 0)
        };
        let squared_self_ticks = u128::from(self_ticks).pow(2);
        Self {
            calls_with_path: 1,
            recorder_ticks,
            calls,
            recursive_calls,
            self_ticks,
            longest_silence,
            squared_self_ticks,
            unwound,
            tail_silence: after_tail_exit.0,
            after_tail_exit,
            overwritten_ticks,
        }
    }
}

/// Many calls, added up by node.
#[derive(Default)]
pub(super) struct Sums {
    pub count: u64,
    ticks: u128,
    pub paths: Vec<PathSums>,
    recorder_ticks: u128,
}

impl Sums {
    #[inline]
    pub(super) fn add_call(&mut self, ticks: u64, usage: impl Iterator<Item = (u32, Usage)>) {
        self.count += 1;
        self.ticks += u128::from(ticks);
        for (node, usage) in usage {
            self.recorder_ticks += u128::from(usage.recorder_ticks);
            self.path_mut(node).add(&usage.into());
        }
    }

    /// Adds `other`, whose node `n` is `nodes[n]` here.
    pub(super) fn merge(&mut self, other: Self, nodes: &[u32]) {
        self.count += other.count;
        self.ticks += other.ticks;
        self.recorder_ticks += other.recorder_ticks;
        other
            .paths
            .iter()
            .zip(nodes)
            .for_each(|(sums, &node)| self.path_mut(node).add(sums));
    }

    pub(super) fn mean_ticks(&self) -> u64 {
        let count = u128::from(self.count.max(1));
        ((self.ticks + count / 2) / count) as u64
    }

    /// How much of a mean call is the recorder's.
    pub(super) fn recorder_ticks(&self) -> u64 {
        (self.recorder_ticks / u128::from(self.count.max(1))) as u64
    }

    /// The rest of a mean call.
    pub(super) fn program_ticks(&self) -> u64 {
        self.mean_ticks().saturating_sub(self.recorder_ticks())
    }

    /// How much of a mean call lies before the oldest record.
    pub(super) fn overwritten_ticks(&self) -> u64 {
        // The explained function's own path has been open the longest.
        let longest = self.paths.iter().map(|path| path.overwritten_ticks).max();
        longest.unwrap_or(0) / self.count.max(1)
    }

    pub(super) fn path(&self, node: u32) -> PathSums {
        self.paths.get(node as usize).copied().unwrap_or_default()
    }

    #[inline]
    fn path_mut(&mut self, node: u32) -> &mut PathSums {
        if node as usize >= self.paths.len() {
            self.paths.resize(node as usize + 1, PathSums::default());
        }
        &mut self.paths[node as usize]
    }
}

type Rank = (Reverse<u64>, usize, u64, u64);

/// The profiles of the slowest calls, as many as fit.
#[derive(Default)]
pub(super) struct SlowestProfiles {
    profiles: BTreeMap<Rank, Profile>,
    paths: usize,
    /// The slowest call that did not fit. No faster one is kept, so the result does not depend on the order
    /// of insertion.
    first_refused: Option<Rank>,
}

impl SlowestProfiles {
    const MAX_CALLS: usize = 1000;
    const MAX_PATHS: usize = 1 << 20;

    /// Whether a call of this duration may still get in.
    #[inline]
    pub(super) fn wants(&self, ticks: u64) -> bool {
        self.first_refused
            .is_none_or(|(Reverse(refused), ..)| ticks >= refused)
    }

    pub(super) fn insert(&mut self, profile: Profile) {
        self.paths += profile.usage.len();
        self.profiles.insert(profile.call.rank(), profile);
        self.trim();
    }

    fn trim(&mut self) {
        while let Some((&rank, last)) = self.profiles.last_key_value() {
            let count = self.profiles.len();
            let fits = count <= Self::MAX_CALLS && (self.paths <= Self::MAX_PATHS || count == 1);
            if fits && self.first_refused.is_none_or(|refused| rank < refused) {
                break;
            }
            self.paths -= last.usage.len();
            self.first_refused = self.first_refused.into_iter().chain([rank]).min();
            self.profiles.pop_last();
        }
    }

    /// Adds `other`, whose node `n` is `nodes[n]` here.
    pub(super) fn merge(&mut self, other: Self, nodes: &[u32]) {
        self.first_refused = self
            .first_refused
            .into_iter()
            .chain(other.first_refused)
            .min();
        self.trim();
        for mut profile in other.profiles.into_values() {
            profile
                .usage
                .iter_mut()
                .for_each(|(node, _)| *node = nodes[*node as usize]);
            self.insert(profile);
        }
    }

    pub(super) fn sorted(&self) -> Vec<&Profile> {
        self.profiles.values().collect()
    }
}
