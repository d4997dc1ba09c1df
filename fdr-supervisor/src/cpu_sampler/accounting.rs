//! Makes a thread's samples add up to its time on the CPUs, which its context switches tell.
//!
//! Each CPU samples a thread after every period that it has run there. A period that ends without a sample goes
//! to a [`Placeholder`], at the moment when it ended. All times are in nanoseconds.

use std::ops::Range;

use fdr_ring::Placeholder;

/// For each CPU, how long a thread's event has run there since its last sample. A late sample makes it negative.
#[derive(Default)]
pub struct Balance(Vec<(usize, i64)>);

impl Balance {
    fn on(&mut self, cpu: usize) -> &mut i64 {
        let index = self.0.iter().position(|&(other, _)| other == cpu);
        let index = index.unwrap_or_else(|| {
            self.0.push((cpu, 0));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }
}

pub struct Accounting {
    period: i64,
    /// How late a sample may come.
    max_lateness: i64,
    has_kernel: bool,
    /// The part of a period that the next thread to end inherits, so that threads shorter than one add up too.
    carried: i64,
}

impl Accounting {
    pub fn new(period: u64, has_kernel: bool) -> Self {
        Self {
            period: period as i64,
            max_lateness: (period as i64 / 2).clamp(200_000, 2_000_000),
            has_kernel,
            carried: 0,
        }
    }

    pub fn count_sample(&self, balance: &mut Balance, cpu: usize) {
        let owed = balance.on(cpu);
        *owed -= self.period;
        if self.has_kernel {
            // A late sample's time may have been written off already.
            *owed = (*owed).max(-self.period);
        }
    }

    /// Adds a `run` on `cpu`, and gives the ends of the periods that it has missed.
    ///
    /// `disturbed_at` is the last time at which the kernel dropped or throttled that CPU's samples.
    pub fn count_run(
        &self,
        balance: &mut Balance,
        (cpu, disturbed_at): (usize, u64),
        run: Range<u64>,
    ) -> impl Iterator<Item = (Placeholder, u64)> + use<> {
        let cause = match disturbed_at >= run.start {
            true => Some(Placeholder::LostSamples),
            false => (!self.has_kernel).then_some(Placeholder::Kernel),
        };
        let (period, owed) = (self.period, balance.on(cpu));
        *owed += run.end.saturating_sub(run.start) as i64;
        let (began, missed) = (
            run.end as i64 - *owed,
            (*owed - self.max_lateness).max(0) / period,
        );
        // Without a cause, the interrupt was late, as when a hypervisor has the CPU. That time is not attributed.
        *owed -= missed * period;
        let ends = (1..=missed).map(move |count| (began + count * period) as u64);
        ends.map_while(move |end| Some((cause?, end.max(run.start))))
    }

    /// The periods that a thread is owed at its end.
    pub fn close(&mut self, balance: Balance) -> u64 {
        let owed: i64 = balance.0.iter().map(|(_, owed)| owed).sum();
        let sum = (self.carried + owed).max(-self.period);
        let periods = sum.max(0) / self.period;
        self.carried = sum - periods * self.period;
        periods as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn threads_shorter_than_a_period_add_up() {
        let mut accounting = Accounting::new(MS, false);
        let live = |start| {
            let mut balance = Balance::default();
            let missed = accounting.count_run(&mut balance, (0, 0), start..start + MS / 4);
            missed.count() as u64 + accounting.close(balance)
        };
        assert_eq!((1..=1000).map(live).sum::<u64>(), 250);
    }

    #[test]
    fn a_missed_period_has_its_moment_and_its_cause() {
        let (accounting, mut balance) = (Accounting::new(MS, false), Balance::default());
        let mut run = |place, run| Vec::from_iter(accounting.count_run(&mut balance, place, run));
        assert_eq!(run((0, 0), 10 * MS..10 * MS + MS / 4), []);
        assert_eq!(run((1, 0), 11 * MS..12 * MS), []);
        let kernel = [21, 22].map(|end| (Placeholder::Kernel, end * MS - MS / 4));
        assert_eq!(run((0, 0), 20 * MS..23 * MS), kernel);
        let lost = (Placeholder::LostSamples, 30 * MS);
        assert_eq!(run((1, 31 * MS), 30 * MS..31 * MS), [lost]);
    }

    #[test]
    fn a_late_interrupt_adds_no_time() {
        let (mut accounting, mut balance) = (Accounting::new(MS, true), Balance::default());
        assert_eq!(
            accounting
                .count_run(&mut balance, (0, 0), MS..9 * MS)
                .count(),
            0
        );
        accounting.count_sample(&mut balance, 0);
        assert_eq!(accounting.close(balance), 0);
    }
}
