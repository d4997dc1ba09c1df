//! The result of a measurement, in the compact form that both ways of measuring fill in.

/// The index of a percentile among `count` sorted values. The product is rounded as in `llvm-xray`.
pub(crate) fn percentile_rank(count: u64, fraction: f64) -> u64 {
    ((count as f64 * fraction) as u64).min(count.saturating_sub(1))
}

/// All that is known of some values without keeping them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Totals {
    pub count: u64,
    pub min: u64,
    pub max: u64,
    pub sum: u128,
    pub addends: u128,
}

impl Totals {
    pub(super) const EMPTY: Self = Self {
        count: 0,
        min: u64::MAX,
        max: 0,
        sum: 0,
        addends: 0,
    };

    /// Adds `value` one or more `times`.
    #[inline]
    pub(super) fn add(&mut self, value: u64, times: u64) {
        self.count += times;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        self.sum += u128::from(value) * u128::from(times);
    }

    pub(super) fn rank(&self, fraction: f64) -> u64 {
        percentile_rank(self.count, fraction)
    }
}

/// Every key's totals and percentiles.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Summaries<K> {
    /// In descending order of keys, so that `drain` can pop and free them.
    pub(super) totals: Vec<(K, Totals)>,
    /// The same number for each of `totals`, in its order.
    pub percentiles: Vec<u64>,
}

impl<K> Summaries<K> {
    /// Converts the keys from first to last, and frees their memory while the result's grows.
    pub(super) fn drain<T>(
        mut self,
        convert: impl Fn(K, &Totals, &[u64]) -> T,
    ) -> impl Iterator<Item = T> {
        const KEYS_FREED_AT_ONCE: usize = 1 << 16;
        let width = self.percentiles.len() / self.totals.len().max(1);
        std::iter::from_fn(move || {
            let (key, totals) = self.totals.pop()?;
            let start = self.totals.len() * width;
            let converted = convert(key, &totals, &self.percentiles[start..]);
            self.percentiles.truncate(start);
            if self.totals.len().is_multiple_of(KEYS_FREED_AT_ONCE) {
                self.totals.shrink_to_fit();
                self.percentiles.shrink_to_fit();
            }
            Some(converted)
        })
    }
}
