//! Chooses allocations by their bytes, and weighs them.
//!
//! Each byte is hit with the same small chance, whatever came before, so no pattern of sizes can
//! fall into step with the sampler. An allocation is chosen if any of its bytes is hit, and stands
//! for the inverse of that chance.

use std::cell::Cell;

use fastrand::Rng;

use crate::types::Rate;

/// Counts one thread's bytes down to its next sample.
pub struct Countdown {
    /// The bytes before the next one that is hit.
    left: Cell<u64>,
    /// The rate that `left` was drawn for.
    rate: Cell<Option<Rate>>,
    seed: Cell<u64>,
}

impl Countdown {
    pub const fn new() -> Self {
        Self {
            left: Cell::new(0),
            rate: Cell::new(None),
            seed: Cell::new(0),
        }
    }

    /// Has the next allocation draw afresh, which changes no byte's chance.
    pub fn forget(&self) {
        self.rate.set(None);
    }

    /// Counts an allocation off, if it is plain that it is not chosen. Otherwise [`Self::weigh`] must follow.
    #[inline(always)]
    pub fn passes(&self, bytes: u64, rate: Rate) -> bool {
        // An empty allocation needs a chance too.
        let rest = self.left.get().checked_sub(bytes.max(1));
        match rest {
            Some(rest) if self.rate.get() == Some(rate) => {
                self.left.set(rest);
                true
            }
            _ => false,
        }
    }

    /// How many allocations this one stands for, if it is chosen. `entropy` makes threads and forked children differ.
    pub fn weigh(&self, bytes: u64, rate: Rate, entropy: u64) -> Option<u64> {
        let is_new_rate = self.rate.replace(Some(rate)) != Some(rate);
        if rate == Rate::ALL {
            self.left.set(0);
            return Some(1);
        }
        let mean = rate.mean_bytes() as f64;
        let mut random = Rng::with_seed(self.seed.get() ^ entropy);
        self.seed.set(random.u64(..));
        // The system's libm would have to be linked, and may set errno.
        let mut draw = || {
            self.left
                .set((-mean * libm::log(1.0 - random.f64())) as u64)
        };
        if is_new_rate {
            draw();
            if self.passes(bytes, rate) {
                return None;
            }
        }
        draw();
        let chance = -libm::expm1(-(bytes.max(1) as f64) / mean);
        // Rounded at random, so that the mean stays.
        Some((1.0 / chance + random.f64()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weight(countdown: &Countdown, bytes: u64, rate: Rate, seed: u64) -> u64 {
        if countdown.passes(bytes, rate) {
            return 0;
        }
        countdown.weigh(bytes, rate, seed).unwrap_or(0)
    }

    /// Expects an estimate of `count` allocations within four standard deviations.
    #[track_caller]
    fn assert_unbiased(estimate: u64, count: u64, bytes: u64, mean: u64) {
        let chance = 1.0 - (-(bytes.max(1) as f64) / mean as f64).exp();
        let fraction = (1.0 / chance).fract();
        let variance = (1.0 - chance) / chance + chance * fraction * (1.0 - fraction);
        let allowed = 4.0 * (count as f64 * variance).sqrt();
        assert!(allowed < count as f64 / 5.0, "the test proves nothing");
        assert!(
            estimate.abs_diff(count) as f64 <= allowed,
            "{estimate} for {count} of {bytes} bytes, of which {allowed} may be chance"
        );
    }

    #[test]
    fn each_size_is_estimated_without_bias_even_in_a_cycle_that_is_a_multiple_of_the_rate() {
        const SIZES: [u64; 8] = [0, 1, 7, 56, 192, 256, 512, 15_360];
        const ROUNDS: u64 = 200_000;
        for seed in 1..=3 {
            let (countdown, mut estimates) = (Countdown::new(), [0; SIZES.len()]);
            for _ in 0..ROUNDS {
                for (bytes, estimate) in SIZES.into_iter().zip(&mut estimates) {
                    *estimate += weight(&countdown, bytes, Rate::bytes(256), seed);
                }
            }
            for (bytes, estimate) in SIZES.into_iter().zip(estimates) {
                assert_unbiased(estimate, ROUNDS, bytes, 256);
            }
        }
    }

    #[test]
    fn the_first_allocation_of_a_thread_has_the_same_chance_as_any() {
        let first = |seed| weight(&Countdown::new(), 100, Rate::bytes(1000), seed);
        assert_unbiased((0..100_000).map(first).sum(), 100_000, 100, 1000);
    }

    #[test]
    fn a_new_rate_holds_at_once() {
        let (countdown, mut estimate) = (Countdown::new(), 0);
        for _ in 0..100_000 {
            weight(&countdown, 8, Rate::bytes(u64::MAX), 1);
            estimate += weight(&countdown, 100, Rate::bytes(1000), 1);
            assert_eq!(weight(&countdown, 0, Rate::ALL, 1), 1);
            assert_eq!(weight(&countdown, 0, Rate::ALL, 1), 1);
        }
        assert_unbiased(estimate, 100_000, 100, 1000);
    }

    #[test]
    fn samples_come_at_the_rate() {
        let countdown = Countdown::new();
        let chosen = (0..1_000_000).filter(|_| weight(&countdown, 10, Rate::bytes(1000), 7) > 0);
        assert!(chosen.count().abs_diff(9950) < 400);
    }
}
