//! Gives whole blocks to the pairer, and enforces the limit on depth.

use super::Pairer;
use crate::blocks::BlockRef;
use crate::calls::visitor::CallVisitor;
use crate::diagnostics::{Error, MAX_DEPTH};
use crate::steps::steps_of;

pub(in crate::calls) fn pair<'a, V: CallVisitor<'a>>(
    pairer: &mut Pairer<'a, V::Frame>,
    blocks: &'a [BlockRef],
    visitor: &mut V,
) -> Result<(), Error> {
    steps_of(blocks).try_for_each(|(block, step)| {
        pairer.apply(block, step, visitor);
        check_depth(pairer, block)
    })
}

pub(in crate::calls) fn check_depth<T>(
    pairer: &Pairer<'_, T>,
    block: &BlockRef,
) -> Result<(), Error> {
    if pairer.stack.depth() <= MAX_DEPTH {
        return Ok(());
    }
    Err(Error::TooDeep {
        name: block.store.name.to_string(),
        offset: block.info.offset,
        tid: block.info.tid,
    })
}
