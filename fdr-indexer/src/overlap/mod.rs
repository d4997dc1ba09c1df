//! Divides what snapshots of one run have in common, so that each record and each call counts in one of them.
//!
//! A [`Coverage`] is small and outlives its log. [`partition`] turns the coverages of any logs into a
//! [`Partition`] for each, which [`Log::keep_partition`](crate::Log::keep_partition) applies. Logs are of one
//! run if they hold the same block, open call or side record: equal pids and times would not tell two
//! containers apart.

mod apply;
mod assign;
mod coverage;

pub use assign::partition;
pub use coverage::Coverage;

pub use crate::threads::Partition;
