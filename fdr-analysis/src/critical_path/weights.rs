//! How much each kind of time counts when causes are ranked.
//!
//! A busy machine stretches any work, which then remains the cause. So a wait for a CPU counts less than the work.

use std::sync::Arc;

use super::chain::Activity;

const CPU_WAIT: f64 = 1.0 / 3.0;
/// The time of minor faults is a low estimate, and only a thread that also runs meets its quota.
const IMPOSED: f64 = 2.0;
/// Other programs are the cause themselves if they stretch the time on a CPU by more than this.
const MAX_STRETCH: f64 = 10.0;

/// What leaves must share to be one cause.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Kind {
    pub is_of_other_track: bool,
    pub has_taken_cpu: bool,
    pub activity: Activity,
    pub call: Option<Arc<str>>,
}

pub(super) struct Weights {
    /// The time lost to unrecorded programs, for each tick on a CPU. `None` if they are the cause.
    stretch: Option<f64>,
    /// Time that the walk itself has left out is no cause.
    is_excerpt: bool,
}

fn needs_cpu(activity: Activity) -> bool {
    activity == Activity::Running || activity.is_imposed()
}

impl Weights {
    /// For the extra ticks of each kind.
    pub(super) fn of(extras: &[(Kind, f64)], is_excerpt: bool) -> Self {
        let sum = |is: fn(Activity) -> bool| {
            let chosen = extras.iter().filter(|it| is(it.0.activity));
            chosen.map(|it| it.1).sum::<f64>()
        };
        let stretch = sum(|it| it == Activity::Preempted) / sum(needs_cpu);
        Self {
            stretch: (stretch <= MAX_STRETCH).then_some(stretch),
            is_excerpt,
        }
    }

    pub(super) fn of_tick(&self, activity: Activity, has_taken_cpu: bool) -> f64 {
        match activity {
            Activity::Lost if self.is_excerpt => 0.0,
            Activity::Preempted if self.stretch.is_some() => 0.0,
            Activity::Preempted | Activity::Scheduling => CPU_WAIT,
            _ if has_taken_cpu => CPU_WAIT,
            _ if activity.is_imposed() => IMPOSED,
            _ => 1.0,
        }
    }

    /// Whether the calls' own code has the lesser part.
    pub(super) fn is_held_up(&self, extras: &[(Kind, f64)]) -> bool {
        let signed = |(kind, extra): &(Kind, f64)| {
            let stretch = self
                .stretch
                .filter(|_| needs_cpu(kind.activity))
                .unwrap_or(0.0);
            let ticks = extra
                * self.of_tick(kind.activity, kind.has_taken_cpu)
                * (1.0 + stretch * CPU_WAIT);
            let is_own =
                !kind.is_of_other_track && !kind.activity.is_imposed() && kind.call.is_none();
            if is_own { -ticks } else { ticks }
        };
        extras.iter().map(signed).sum::<f64>() >= 0.0
    }
}
