//! How often allocations are sampled.

/// How often allocations are sampled. The default is once in 512 KiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate(u64);

impl Rate {
    /// Takes every allocation, so that counts and bytes are exact.
    pub const ALL: Self = Self(1);
    pub(crate) const DEFAULT: Self = Self(fdr_ring::Settings::DEFAULT_ALLOCATION_BYTES);

    /// Takes a sample once in so many `bytes` on average, and weighs it so that totals have no bias.
    ///
    /// 0 and 1 are [`Self::ALL`].
    pub const fn bytes(bytes: u64) -> Self {
        Self(if bytes == 0 { 1 } else { bytes })
    }

    /// The mean number of bytes from one sample to the next.
    pub const fn mean_bytes(self) -> u64 {
        self.0
    }
}

impl Default for Rate {
    fn default() -> Self {
        Self::DEFAULT
    }
}
