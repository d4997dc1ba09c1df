//! Decides whether a slow call's pause is due to chance, to preemption or to its own code.

use fdr_indexer::{Clock, ThreadState};

use super::cause_kind::RARE_SHARE;
use super::causes::Comparison;
use super::profile::{Profile, Usage};
use crate::off_cpu::{Schedule, Split};

/// A few time slices. A longer pause may be preemption too, but it takes the thread's state to say so.
const MAX_PREEMPTION_NS: u64 = 25_000_000;
/// An interrupt is shorter than this, and a time slice longer.
const SLICE_NS: u64 = 1_000_000;
/// A chance pause hardly ever falls on the shortest paths that together take this fraction of the time.
const NEGLIGIBLE_SHARE: f64 = 0.02;
/// With this many slow calls, a few short pauses fall on those paths too.
const MANY_CALLS: usize = 25;

/// What may lie behind a call's extra time. Calls are clustered in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// Its own code, as far as the log shows.
    Code,
    /// A pause that could have struck anywhere.
    Chance,
    /// Preemption, by the thread's recorded state.
    Preempted,
}

/// Tells the [`Origin`] of slow calls.
pub(super) struct Classifier<'a> {
    comparison: &'a Comparison<'a>,
    /// By log. Empty if none has the states of threads.
    schedules: &'a [Schedule],
    clock: &'a Clock,
    /// A path on which typical calls spend less has a negligible share.
    least_ticks: f64,
    /// Slow calls up to this duration are so common that a short pause on any path may be chance.
    common_ticks: u64,
}

impl<'a> Classifier<'a> {
    /// `profiles` are slowest first.
    pub(super) fn new(
        comparison: &'a Comparison<'a>,
        profiles: &[&Profile],
        schedules: &'a [Schedule],
        clock: &'a Clock,
    ) -> Self {
        // The limit is on the paths' sum: if all paths are short, preemption must fall on a short one.
        let times = comparison.nodes().map(|node| comparison.typical(node));
        let mut times: Vec<_> = times.map(|typical| typical.measured_ticks).collect();
        times.sort_by(f64::total_cmp);
        let mut left = NEGLIGIBLE_SHARE * comparison.typical_ticks() as f64;
        let least_ticks = times.into_iter().find(|ticks| {
            left -= ticks;
            left < 0.0
        });
        let median = profiles
            .get(profiles.len() / 2)
            .filter(|_| profiles.len() >= MANY_CALLS);
        Self {
            common_ticks: median.map_or(0, |median| median.call.duration_ticks.saturating_mul(2)),
            comparison,
            schedules,
            clock,
            least_ticks: least_ticks.unwrap_or(0.0),
        }
    }

    /// `exposure` is the share of a typical call at the place where this one paused, if it did.
    pub(super) fn origin(&self, profile: &Profile, exposure: Option<f64>) -> Origin {
        let typical_ticks = self.comparison.typical_ticks();
        let pauses = profile.usage.iter().map(|(node, usage)| {
            let usual = self.comparison.typical(*node).self_ticks as u64;
            self.clock
                .nanoseconds(usage.longest_silence.saturating_sub(usual))
        });
        let longest = pauses.clone().max().unwrap_or(0);
        // A thread that gets the CPU back keeps it for a time slice, so a short call is not preempted
        // twice.
        let is_repeated = self.clock.nanoseconds(typical_ticks) < SLICE_NS
            && pauses.filter(|&pause| pause >= SLICE_NS).count() > 1;
        let is_common = longest < SLICE_NS && profile.call.duration_ticks <= self.common_ticks;
        let least_exposure = self.least_ticks / typical_ticks.max(1) as f64;
        let is_likely_place =
            exposure.is_some_and(|exposure| is_common || exposure >= least_exposure);
        let longest_by_chance = match self.state(profile) {
            _ if self.extra_work(profile) > typical_ticks as f64 => return Origin::Code,
            Some(ThreadState::Preempted) => return Origin::Preempted,
            Some(ThreadState::Running) => SLICE_NS,
            Some(_) => return Origin::Code,
            None => MAX_PREEMPTION_NS,
        };
        if is_likely_place && !is_repeated && longest <= longest_by_chance {
            Origin::Chance
        } else {
            Origin::Code
        }
    }

    /// The recorded state that holds most of the call's extra time.
    fn state(&self, profile: &Profile) -> Option<ThreadState> {
        let call = &profile.call;
        let split = self.schedules.get(call.log)?.split_call(call)?;
        let typical_ticks = self.comparison.typical_ticks();
        let typical = Split {
            calls: 1,
            running: typical_ticks.min(split.running),
            blocked: typical_ticks
                .saturating_sub(split.running)
                .min(split.blocked),
            ..Split::default()
        };
        // A wait of the program's own may be followed by a longer one for the CPU.
        if split.blocked.saturating_sub(typical_ticks) > call.duration_ticks / 10 {
            return Some(ThreadState::Blocked);
        }
        Some(split.excess_over(&typical)?.0)
    }

    /// The ticks that the call's extra callees would have taken at their typical speed.
    fn extra_work(&self, profile: &Profile) -> f64 {
        let work = |(node, usage): &(u32, Usage)| {
            let typical = self.comparison.typical(*node);
            if typical.share < RARE_SHARE {
                usage.self_ticks as f64 + usage.recorder_ticks as f64
            } else {
                (usage.calls as f64 / typical.calls - 1.0) * typical.measured_ticks
            }
        };
        profile.usage.iter().map(work).sum()
    }
}
