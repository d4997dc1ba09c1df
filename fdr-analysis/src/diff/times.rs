//! Each subject's time per call, and the part of it that is the machine's speed.

use super::estimate::{Estimate, ratio};
use super::plan::{Plan, Subject};
use super::recorder;
use super::slices::{SLICES, Slice, Slices, Time};

/// A subject's time per call in each run, without the recorder's.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub own: [Estimate; 2],
    pub total: [Estimate; 2],
    /// The possible error from subtracting the recorder's cost. The second run's intervals are widened by
    /// it.
    own_uncertainty: f64,
    pub total_uncertainty: f64,
}

/// For each run and slice, how much slower the median function is than it typically is in the first run.
type Slowdowns = [[f64; SLICES]; 2];

/// With fewer functions, a common slowdown may be a real change in each.
const MIN_FUNCTIONS: usize = 8;
/// The most that a busy neighbour or a change of frequency is taken to explain.
const MAX_SLOWDOWN: f64 = 2.0;
/// The most by which the middle half of the functions may differ, if they are to have moved as one.
const MAX_SCATTER: f64 = 1.5;

/// The times of each of the plan's timings, unless too few calls were complete, and the ratio that is discounted.
pub(super) fn times(
    plan: &Plan,
    slices: &[Slices; 2],
    absolute: bool,
) -> (Vec<Option<Times>>, Option<f64>) {
    let all = |slowdowns| {
        (0..plan.timings.len())
            .map(|timing| Times::of(slices, timing, &slowdowns))
            .collect::<Vec<_>>()
    };
    let times = all([[1.0; SLICES]; 2]);
    let is_function =
        |&timing: &usize| matches!(plan.timings[timing].subject, Subject::Function(_));
    let functions = (0..times.len())
        .filter(is_function)
        .filter_map(|timing| Some((timing, times[timing]?)))
        // In the shortest functions, the error in the recorder's cost outweighs the machine's speed.
        .filter(|(_, times)| times.own_uncertainty <= times.own[0].median / 2.0)
        .map(|(timing, times)| (timing, times.own));
    let ratios = functions
        .clone()
        .map(|(_, [before, after])| ratio(before.median, after.median));
    let is_machine = |&[low, common, high]: &[f64; 3]| {
        common.max(common.recip()) <= MAX_SLOWDOWN && high / low <= MAX_SCATTER
    };
    let Some([low, common, high]) = quartiles(ratios).filter(|_| !absolute).filter(is_machine)
    else {
        return (times, None);
    };

    // Under a steady load, the same slice of each function covers the same time. So dividing by each
    // slice's slowdown also cancels drift within a run.
    let slowdown = |run: usize, index: usize| {
        let ratios = functions.clone().filter_map(|(timing, [before, _])| {
            let slice = &slices[run].timings[timing][index];
            let ticks = slice.own.program_ticks(slices[run].cost);
            (slice.timed > 0).then(|| ratio(before.median, ticks as f64 / slice.timed as f64))
        });
        quartiles(ratios).map_or([1.0, common][run], |[_, median, _]| median)
    };
    let mut times = all([0, 1].map(|run| std::array::from_fn(|index| slowdown(run, index))));
    // A machine does not slow all code alike, and the scatter among the functions shows by how much.
    for after in times
        .iter_mut()
        .flatten()
        .flat_map(|times| [&mut times.own[1], &mut times.total[1]])
    {
        after.low *= common / high;
        after.high *= common / low;
    }
    (times, Some(common))
}

fn quartiles(ratios: impl Iterator<Item = f64>) -> Option<[f64; 3]> {
    let mut ratios: Vec<_> = ratios.filter(|ratio| ratio.is_normal()).collect();
    ratios.sort_by(f64::total_cmp);
    let count = ratios.len();
    (count >= MIN_FUNCTIONS)
        .then(|| [count / 4, count / 2, count - 1 - count / 4].map(|index| ratios[index]))
}

impl Times {
    fn of(slices: &[Slices; 2], timing: usize, slowdowns: &Slowdowns) -> Option<Self> {
        let both = |time: fn(&Slice) -> Time| {
            let [before, after] = [0, 1].map(|run| {
                let timed = slices[run].timings[timing]
                    .iter()
                    .zip(slowdowns[run])
                    .filter(|(slice, _)| slice.timed > 0);
                let ticks = timed.clone().map(|(slice, slowdown)| {
                    time(slice).program_ticks(slices[run].cost) as f64
                        / slice.timed as f64
                        / slowdown
                });
                let steps = timed.map(|(slice, _)| time(slice).steps as f64 / slice.timed as f64);
                Some((Estimate::of(ticks)?, Estimate::of(steps)?.median))
            });
            let [(before, steps_before), (mut after, steps_after)] = [before?, after?];
            let costs = slices.each_ref().map(|run| run.cost);
            let uncertainty = recorder::uncertainty(costs, [steps_before, steps_after]);
            after.low = (after.low - uncertainty).max(0.0);
            after.high += uncertainty;
            Some(([before, after], uncertainty))
        };
        let (own, own_uncertainty) = both(|slice| slice.own)?;
        let (total, total_uncertainty) = both(|slice| slice.total)?;
        Some(Self {
            own,
            total,
            own_uncertainty,
            total_uncertainty,
        })
    }
}
