//! Finds the stack after some blocks, faster than by pairing all their calls.

use rayon::prelude::*;

use super::pairer::{Pairer, check_depth, pair};
use super::stack_effect::StackEffect;
use crate::blocks::BlockRef;
use crate::diagnostics::Error;

fn replay<'a>(
    pairer: &mut Pairer<'a, ()>,
    blocks: &'a [BlockRef],
    effect: Option<StackEffect<'a>>,
) -> Result<(), Error> {
    let (Some(effect), Some(last)) = (effect, blocks.last()) else {
        return pair(pairer, blocks, &mut ());
    };
    effect.replay(pairer);
    check_depth(pairer, last)
}

/// Brings the stack past `blocks` without visiting their calls.
pub(super) fn fast_forward<'a>(
    pairer: &mut Pairer<'a, ()>,
    blocks: &'a [BlockRef],
) -> Result<(), Error> {
    let effect = StackEffect::of(blocks, pairer.off_index());
    replay(pairer, blocks, effect)
}

/// [`fast_forward`] on all cores.
pub(crate) fn fast_forward_in_parallel<'a>(
    pairer: &mut Pairer<'a, ()>,
    blocks: &'a [BlockRef],
) -> Result<(), Error> {
    const CHUNK_BYTES: usize = 256 << 10;
    /// Bounds the memory of the effects that wait for their turn.
    const CHUNKS_PER_CORE: usize = 8;

    let off = pairer.off_index();
    let size: usize = blocks.iter().map(|block| block.range.len()).sum();
    let per_chunk = (blocks.len() * CHUNK_BYTES / size.max(1)).max(1);
    for batch in blocks.chunks(per_chunk * CHUNKS_PER_CORE * rayon::current_num_threads()) {
        let effects: Vec<_> = batch
            .par_chunks(per_chunk)
            .map(|chunk| StackEffect::of(chunk, off))
            .collect();
        batch
            .chunks(per_chunk)
            .zip(effects)
            .try_for_each(|(chunk, effect)| replay(pairer, chunk, effect))?;
    }
    Ok(())
}
