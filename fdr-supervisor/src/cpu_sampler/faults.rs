//! Estimates how long a thread's minor page faults took, since the kernel only counts them. Times are nanoseconds.
//!
//! Where faults follow each other closely, they take the time between two of their samples, less the CPU samples
//! that found the thread in its own code. Elsewhere each is given a low, fixed cost. Huge pages take so few faults
//! that there may be only one sample, which then gets the time for which the thread has been in the kernel.

use std::ops::Range;

/// The least that a fault is taken to cost, and the most that one may: for a small page, and for a huge one.
const SMALL_PAGE: (u64, u64) = (500, 15_000);
const HUGE_PAGE: (u64, u64) = (50_000, 5_000_000);

/// A preemption may come between two CPU samples.
const MAX_SAMPLE_DISTANCE: u64 = 20_000_000;

#[derive(Default)]
pub struct FaultTime {
    last_sample_at: u64,
    /// Time in the thread's own code that has yet to be taken off.
    user_time: u64,
    /// The time of the latest CPU samples, which were all in the kernel and came without a pause.
    in_kernel: Range<u64>,
}

impl FaultTime {
    pub fn count_cpu_sample(&mut self, is_in_kernel: bool, period: u64, time: u64) {
        if !is_in_kernel {
            self.user_time += period;
            self.in_kernel = time..time;
        } else if time <= self.in_kernel.end + MAX_SAMPLE_DISTANCE {
            self.in_kernel.end = time;
        } else {
            self.in_kernel = time.saturating_sub(period)..time;
        }
    }

    /// The time of each of the `faults` that a sample at `time` stands for.
    pub fn estimate(&mut self, faults: u64, is_huge: bool, time: u64) -> u64 {
        let (least, most) = if is_huge { HUGE_PAGE } else { SMALL_PAGE };
        let gap = time.saturating_sub(std::mem::replace(&mut self.last_sample_at, time));
        if is_huge && time <= self.in_kernel.end + MAX_SAMPLE_DISTANCE {
            self.user_time = 0;
            return (gap.min(time.saturating_sub(self.in_kernel.start)) / faults)
                .clamp(least.min(gap / faults), most);
        }
        if gap > faults * most {
            self.user_time = 0;
            return least;
        }
        let own = self.user_time.min(gap);
        self.user_time -= own;
        (gap - own) / faults
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_faults_get_the_time_that_the_threads_own_code_did_not_take() {
        let mut faults = FaultTime::default();
        faults.count_cpu_sample(false, 5_000_000, 0);
        assert_eq!(faults.estimate(100, false, 1_000_000_000), SMALL_PAGE.0);
        assert_eq!(faults.estimate(100, false, 1_000_200_000), 2_000);
        faults.count_cpu_sample(false, 300_000, 0);
        assert_eq!(faults.estimate(100, false, 1_000_400_000), 0);
        assert_eq!(faults.estimate(100, false, 1_000_600_000), 1_000);
        assert_eq!(faults.estimate(100, true, 1_010_600_000), 100_000);
    }

    #[test]
    fn huge_faults_get_the_time_since_the_thread_left_its_own_code() {
        let mut faults = FaultTime::default();
        for millisecond in 1000..=1020 {
            faults.count_cpu_sample(millisecond > 1010, 1_000_000, millisecond * 1_000_000);
        }
        assert_eq!(faults.estimate(100, true, 1_020_000_000), 100_000);
    }
}
