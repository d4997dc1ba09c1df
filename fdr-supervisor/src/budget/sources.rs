//! Holds waits, samples and context switches within their part of the budget.
//!
//! Costs are nanoseconds in the program, as measured on a virtual machine, where they are highest. Rates and shares
//! are per nanosecond of the program's CPU time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fdr_ring::{NANOSECONDS_PER_SECOND, Settings, WaitRing};

use super::SourceStatus;
use crate::context::Context;
use crate::cpu_sampler::FAULT_PERIODS;
use crate::off_cpu::proc;

const WAIT_COST: f64 = 2_000.0;
const CPU_SAMPLE_COST: f64 = 20_000.0;
const FAULT_SAMPLE_COST: f64 = 3_000.0;
/// For each turn on a CPU: the records of its two switches, and starting and stopping the timer for samples.
const SWITCH_COST: f64 = 600.0;
const TIMER_COST: f64 = 600.0;
/// Merely having events: for each turn on a CPU, and for each CPU whose events a new thread has to copy.
const CONTEXT_COST: f64 = 500.0;
const INHERITANCE_COST: f64 = 8_500.0;

/// The part of the budget for all these and for the supervisor's polling. Functions get what they leave.
pub const SHARE: f64 = 0.6;
/// The part of that room, up to 1% of the time, for wrapped calls that do not wait. Counting them would cost more.
const WRAPPERS: f64 = 0.3;
/// The part of the budget that sets the rate of CPU samples.
const CPU_SAMPLES: f64 = 0.15;
/// A rule's rate without a budget, and the least with one.
const RATES: (u32, u32) = (19, 499);
/// A source comes back only if it fits into this much of the room.
const HYSTERESIS: f64 = 0.7;
/// A program that is mostly idle counts as using this much of a CPU.
const MIN_UTILISATION: f64 = 0.25;

const PERIOD: Duration = Duration::from_millis(100);
/// In nanoseconds of the program's time.
const AVERAGING_WINDOW: f64 = 5e8;
/// The shortest wait doubles at most this often, to about 50 ms.
const MAX_DOUBLINGS: u32 = 10;
const TRIAL_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(32));

/// The rate of the CPU samples that a rule takes. Their cost is in proportion to CPU time, so it need never change.
pub fn sampling_rate(budget: Option<f64>) -> u32 {
    let affordable =
        |budget| CPU_SAMPLES * budget * NANOSECONDS_PER_SECOND as f64 / CPU_SAMPLE_COST;
    (budget.map_or(RATES.1, |it| affordable(it) as u32) | 1).clamp(RATES.0, RATES.1)
}

/// Which of the sources that `cost` so much fit into `room`. The most useful comes first.
fn fit<const N: usize>(mut room: f64, sources: [(Option<bool>, f64); N]) -> [bool; N] {
    sources.map(|(is_up, cost)| {
        let fits = cost <= room * if is_up == Some(true) { 1.0 } else { HYSTERESIS };
        room -= if fits && is_up.is_some() { cost } else { 0.0 };
        fits
    })
}

pub struct Sources {
    context: Context,
    budget: f64,
    /// When it last looked, with the program's CPU time and the [`Self::counts`].
    last: (Instant, u64, [u64; 5]),
    /// Those counts as rates, averaged.
    rates: [f64; 5],
    cpus: usize,
    doublings: u32,
    /// Only trying tells how many shorter waits there are.
    next_trial: Instant,
    trial_pause: Duration,
    status: SourceStatus,
}

impl Sources {
    pub fn new(context: Context, budget: f64) -> Self {
        Self {
            context,
            budget,
            last: (Instant::now(), 0, [0; _]),
            rates: [0.0; _],
            cpus: proc::online_cpus().map_or(1, |it| it.len()),
            doublings: 0,
            next_trial: Instant::now(),
            trial_pause: TRIAL_PAUSES.0,
            status: SourceStatus::default(),
        }
    }

    pub fn status(&self) -> SourceStatus {
        self.status
    }

    fn counts(&self) -> [u64; 5] {
        let Context { ring, load, .. } = self.context;
        let waits = ring.waits().map_or(0, |it| it.queue().finished());
        [
            waits,
            load.switches.count(),
            load.faults.count(),
            load.nanoseconds.load(Relaxed),
            ring.newest_incarnation(),
        ]
    }

    /// Turns the sources up or down, given all the CPU time that the program has used.
    pub fn step(&mut self, cpu_time: u64) {
        let Context { ring, load, .. } = self.context;
        let elapsed = self.last.0.elapsed();
        if elapsed < PERIOD {
            return;
        }
        let now = (Instant::now(), cpu_time, self.counts());
        let last = std::mem::replace(&mut self.last, now);
        let time = (cpu_time.saturating_sub(last.1) as f64)
            .max(MIN_UTILISATION * elapsed.as_nanos() as f64);
        let latest: [f64; 5] =
            std::array::from_fn(|at| now.2[at].saturating_sub(last.2[at]) as f64 / time);
        for (rate, latest) in self.rates.iter_mut().zip(latest) {
            *rate += (latest - *rate) * time / (time + AVERAGING_WINDOW);
        }
        let room = SHARE * self.budget;
        if let Some(waits) = ring.waits() {
            self.hold_waits(waits, latest[0], room / 2.0);
        }
        let [waits, turns, faults, supervisor, threads] = self.rates;
        let hz = load.hz.load(Relaxed);
        let busy = (cpu_time.saturating_sub(last.1) as f64 / time).min(1.0);
        let clock = busy * f64::from(hz) * CPU_SAMPLE_COST / NANOSECONDS_PER_SECOND as f64
            + turns * TIMER_COST;
        let [all_faults, few_faults] =
            FAULT_PERIODS.map(|period| faults * FAULT_SAMPLE_COST / period as f64);
        let events =
            turns * CONTEXT_COST + threads * self.cpus as f64 * INHERITANCE_COST + few_faults;
        let dials = [
            (&load.events, events),
            (&load.clock, clock),
            (&load.switches, turns * SWITCH_COST),
            (&load.faults, all_faults - few_faults),
        ];
        let mut share = waits * WAIT_COST + ring.waits().map_or(0.0, |_| WRAPPERS * room.min(0.01));
        // The supervisor has bursts, such as reading a new module, that no source is to blame for.
        let left = room - share.min(room / 2.0) - supervisor.min(room / 4.0);
        for ((dial, cost), fits) in dials
            .into_iter()
            .zip(fit(left, dials.map(|(dial, cost)| (dial.is_up(), cost))))
        {
            // The others need the events.
            dial.set(
                fits && (std::ptr::eq(dial, &load.events) || load.events.is_up() != Some(false)),
            );
            share += if dial.is_up() == Some(true) {
                cost
            } else {
                0.0
            };
        }
        self.status = SourceStatus {
            share,
            supervisor,
            min_wait: ring.waits().map(|_| self.min_wait()),
            hz: load.clock.is_up().map(|is_up| hz * u32::from(is_up)),
            has_switches: load.switches.is_up(),
            fault_period: load
                .faults
                .is_up()
                .filter(|_| !load.events.is_down())
                .map(|is_up| FAULT_PERIODS[usize::from(!is_up)]),
        };
    }

    fn min_wait(&self) -> Duration {
        Settings::MIN_WAIT * (1 << self.doublings)
    }

    fn hold_waits(&mut self, waits: WaitRing, latest_rate: f64, room: f64) {
        let (now, average) = (Instant::now(), self.rates[0]);
        if average.min(latest_rate) * WAIT_COST > room && self.doublings < MAX_DOUBLINGS {
            self.doublings += 1;
            self.next_trial = now + self.trial_pause;
        } else if average * WAIT_COST < room / 4.0 && self.doublings > 0 && now >= self.next_trial {
            self.doublings -= 1;
            // It counts only if the trial fails.
            self.trial_pause = (2 * self.trial_pause).min(TRIAL_PAUSES.1);
            self.next_trial = now + TRIAL_PAUSES.0;
        } else {
            return;
        }
        waits.set_min_ticks(self.context.ring.calibration().ticks(self.min_wait()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_useful_source_goes_first_and_comes_back_late() {
        let (up, down) = (Some(true), Some(false));
        assert_eq!(
            fit(10.0, [(up, 4.0), (up, 5.0), (up, 2.0)]),
            [true, true, false]
        );
        assert_eq!(
            fit(10.0, [(up, 4.0), (down, 5.0), (up, 2.0)]),
            [true, false, true]
        );
        assert_eq!(fit(10.0, [(None, 6.0), (up, 9.0)]), [true, true]);
    }

    #[test]
    fn the_rate_of_samples_follows_the_budget() {
        assert_eq!(
            [None, Some(0.001), Some(0.02), Some(1.0)].map(sampling_rate),
            [499, 19, 151, 499]
        );
    }
}
