//! Finds the stack after some blocks, faster than by pairing all their calls.

use rayon::prelude::*;

use super::pairer::{Pairer, check_depth, pair};
use super::stack_effect::Digest;
use crate::blocks::Segment;
use crate::diagnostics::Error;

fn replay<'a>(
    pairer: &mut Pairer<'a, ()>,
    segments: &'a [Segment],
    digest: Option<Digest<'a>>,
) -> Result<(), Error> {
    let (Some(digest), Some(last)) = (digest, segments.last()) else {
        return pair(pairer, segments, &mut ());
    };
    digest.replay(pairer);
    check_depth(pairer, last)
}

/// Brings the stack past `segments` without visiting their calls.
pub(super) fn skim<'a>(pairer: &mut Pairer<'a, ()>, segments: &'a [Segment]) -> Result<(), Error> {
    let digest = Digest::of(segments, pairer.schedule());
    replay(pairer, segments, digest)
}

/// [`skim`] on all cores.
pub(crate) fn skim_in_parallel<'a>(
    pairer: &mut Pairer<'a, ()>,
    segments: &'a [Segment],
) -> Result<(), Error> {
    const DIGEST_BYTES: usize = 256 << 10;
    /// Bounds the memory of the digests that wait for their turn.
    const DIGESTS_PER_CORE: usize = 8;

    let off = pairer.schedule();
    let size: usize = segments.iter().map(|segment| segment.range.len()).sum();
    let per_digest = (segments.len() * DIGEST_BYTES / size.max(1)).max(1);
    for wave in segments.chunks(per_digest * DIGESTS_PER_CORE * rayon::current_num_threads()) {
        let digests: Vec<_> = wave
            .par_chunks(per_digest)
            .map(|chunk| Digest::of(chunk, off))
            .collect();
        wave.chunks(per_digest)
            .zip(digests)
            .try_for_each(|(chunk, digest)| replay(pairer, chunk, digest))?;
    }
    Ok(())
}
