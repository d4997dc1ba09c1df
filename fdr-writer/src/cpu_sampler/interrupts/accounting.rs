//! Decides how many periods each interruption stands for, so that they add up to the thread's CPU time.
//!
//! Without a perf event, a tick stands for all the time since the last. With one, its overflows stand for the
//! time in user space. It sends no signal in the kernel, so the remaining time waits for a tick that finds
//! the thread there: the next overflow would charge a system call to whatever ran after it.

/// A thread that has run this long without a signal was in one system call, or was blocking signals.
const LONG_SILENCE: u64 = 15_000_000;
/// More than this does not wait for a tick in the kernel. It piles up where the kernel throttles the event.
const MAX_LEFT_OVER: u64 = 50_000_000;
/// But it waits for this many ticks. On a busy machine, few of them may find the thread running.
const MAX_TICKS: u64 = 32;

/// All times are the thread's CPU time, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Account {
    pub period: u64,
    /// When the first period that has not been given out ends.
    next_due: u64,
    last_signal: u64,
    ticks_outside_kernel: u64,
}

impl Account {
    /// The first period is cut short at random, so that threads shorter than a period add up too.
    pub fn new(period: u64, now: u64) -> Self {
        let random = now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        Self {
            period,
            next_due: now + 1 + random % period,
            last_signal: now,
            ticks_outside_kernel: 0,
        }
    }

    pub fn time_to_next(&self, now: u64) -> u64 {
        self.next_due.saturating_sub(now)
    }

    /// The event's clock runs on while a hypervisor has the CPU, so an overflow may be worth nothing.
    pub fn at_overflow(&mut self, now: u64) -> u64 {
        let most = if self.ends_silence(now) { u64::MAX } else { 1 };
        self.pay(self.due(now + self.period / 2).min(most))
    }

    pub fn at_tick(&mut self, now: u64) -> u64 {
        self.pay(self.due(now))
    }

    pub fn at_tick_beside_event(&mut self, now: u64, was_in_kernel: bool) -> u64 {
        self.ticks_outside_kernel = if was_in_kernel {
            0
        } else {
            self.ticks_outside_kernel + 1
        };
        let is_overdue = now.saturating_sub(self.next_due) > MAX_LEFT_OVER + self.period
            && self.ticks_outside_kernel > MAX_TICKS;
        if self.ends_silence(now) || was_in_kernel || is_overdue {
            self.at_tick(now)
        } else {
            0
        }
    }

    fn ends_silence(&mut self, now: u64) -> bool {
        now.saturating_sub(std::mem::replace(&mut self.last_signal, now))
            > LONG_SILENCE + self.period
    }

    fn due(&self, now: u64) -> u64 {
        (now + self.period).saturating_sub(self.next_due) / self.period
    }

    fn pay(&mut self, periods: u64) -> u64 {
        self.next_due += periods * self.period;
        periods
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const PERIOD: u64 = 1_000_000;

    /// The periods given to the program's code and to the kernel in 10 s, with a tick every so many periods.
    fn shares(kernel_percent: u8, throttled_percent: u8, between_ticks: u64) -> [u64; 2] {
        let (mut random, mut account) = (fastrand::Rng::with_seed(5), Account::new(PERIOD, 0));
        let mut shares = [0; 2];
        for now in (1..=10_000).map(|step| step * PERIOD) {
            if random.u8(..100) >= kernel_percent && random.u8(..100) >= throttled_percent {
                shares[0] += account.at_overflow(now);
            }
            if now % (between_ticks * PERIOD) == 0 {
                let in_kernel = random.u8(..100) < kernel_percent;
                shares[usize::from(in_kernel)] +=
                    account.at_tick_beside_event(now + 300, in_kernel);
            }
        }
        shares
    }

    #[test]
    fn time_in_the_kernel_goes_to_the_ticks_that_find_the_thread_there() {
        for percent in [0, 5, 50, 95] {
            let [user, kernel] = shares(percent, 0, 4);
            assert!(
                kernel.abs_diff(u64::from(percent) * 100) < 150,
                "{percent}: {kernel}"
            );
            assert!((9_950..=10_001).contains(&(user + kernel)));
        }
    }

    #[test]
    fn a_thread_that_meets_few_ticks_keeps_its_time_in_the_kernel() {
        assert!(shares(33, 0, 40)[1].abs_diff(3_300) < 200);
    }

    #[test]
    fn a_throttled_event_loses_no_time() {
        assert!((9_945..=10_001).contains(&shares(0, 90, 4)[0]));
    }

    #[test]
    fn an_event_whose_clock_runs_fast_adds_no_time() {
        let mut account = Account::new(PERIOD, 0);
        let overflows = (1..=1000).map(|step| account.at_overflow(step * PERIOD * 7 / 10));
        assert_eq!(overflows.sum::<u64>(), 701);
    }

    #[test]
    fn threads_shorter_than_a_period_add_up() {
        let thread = |start| Account::new(PERIOD, start).at_tick(start + PERIOD / 4);
        assert!((20_000..30_000).map(thread).sum::<u64>().abs_diff(2_500) < 150);
    }
}
