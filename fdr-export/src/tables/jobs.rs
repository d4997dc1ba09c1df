//! The pieces of work that make a table, and how they are run.

use super::{Batch, Field, Rows};
use crate::Error;
use crate::ordered::{self, Workers};

/// Each holds a batch or two, so this bounds the memory. One reader cannot keep up with more.
const MAX_WORKERS: usize = 6;

/// Gives about a batch of rows.
pub(crate) type Job<'a> = Box<dyn FnOnce(&mut Rows<'_>) -> Result<(), Error> + Send + 'a>;
pub(crate) type Jobs<'a> = Box<dyn Iterator<Item = Job<'a>> + Send + 'a>;

/// Runs `jobs` on up to `cores` new threads. The one that made a batch also converts it, and `sink` gets
/// the results in order.
pub(crate) fn run_jobs<T: Send>(
    jobs: Jobs<'_>,
    fields: &'static [Field],
    cores: usize,
    convert: impl Fn(Batch) -> T + Sync,
    mut sink: impl FnMut(T) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    ordered::run(
        jobs,
        Workers::Threads(cores.min(MAX_WORKERS)),
        &mut |converted: &mut Option<T>| converted.take().map_or(Ok(()), &mut sink),
        || (),
        |(), job, output| {
            let mut emit = |batch| {
                let converted = convert(batch);
                if output.buffer.is_some() {
                    output.flush();
                }
                output.buffer = Some(converted);
            };
            let mut rows = Rows::new(fields, &mut emit);
            job(&mut rows)?;
            rows.flush();
            Ok(())
        },
    )
}

/// `items` in lists of `count`.
pub(super) fn chunks<T>(
    mut items: impl Iterator<Item = T>,
    count: usize,
) -> impl Iterator<Item = Vec<T>> {
    std::iter::from_fn(move || {
        Some(Vec::from_iter(items.by_ref().take(count))).filter(|chunk| !chunk.is_empty())
    })
}

/// A table that is made in one go.
pub(super) fn one_job<'a>(
    job: impl FnOnce(&mut Rows<'_>) -> Result<(), Error> + Send + 'a,
) -> Jobs<'a> {
    Box::new(std::iter::once(Box::new(job) as Job<'a>))
}
