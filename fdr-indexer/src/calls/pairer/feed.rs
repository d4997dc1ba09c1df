//! Gives whole blocks to the pairer, and enforces the limit on depth.

use super::Pairer;
use crate::blocks::Segment;
use crate::calls::visitor::CallVisitor;
use crate::diagnostics::{Error, MAX_DEPTH};
use crate::steps::steps_of;

pub(in crate::calls) fn pair<'a, V: CallVisitor<'a>>(
    pairer: &mut Pairer<'a, V::Frame>,
    segments: &'a [Segment],
    visitor: &mut V,
) -> Result<(), Error> {
    steps_of(segments).try_for_each(|(segment, step)| {
        pairer.apply(segment, step, visitor);
        check_depth(pairer, segment)
    })
}

pub(in crate::calls) fn check_depth<T>(
    pairer: &Pairer<'_, T>,
    segment: &Segment,
) -> Result<(), Error> {
    if pairer.stack.depth() <= MAX_DEPTH {
        return Ok(());
    }
    Err(Error::TooDeep {
        name: segment.store.name.to_string(),
        offset: segment.block.offset,
        tid: segment.block.tid,
    })
}
