//! The innermost frames of waits, each of which names a libc call and perhaps its target.

use fdr_indexer::{Frame, Wait};
use rustc_hash::FxHashMap;

/// A call with more targets, as a server's `read` has with its clients, is one leaf without any.
const MAX_TARGETS: usize = 8;

/// A libc function and its caller's address.
type CallSite<'a> = (&'a [u8], Option<Frame>);

#[derive(Default)]
pub(super) struct Leaves<'a> {
    /// By site, so that a call has the same leaves in all stacks.
    targets: FxHashMap<CallSite<'a>, Vec<&'a [u8]>>,
    /// By call and target.
    indices: FxHashMap<[&'a [u8]; 2], u32>,
    pub names: Vec<String>,
}

impl<'a> Leaves<'a> {
    pub(super) fn of(waits: impl Iterator<Item = Wait<'a>>) -> Self {
        let mut leaves = Self::default();
        for wait in waits {
            let known = (leaves.targets.entry((wait.call, wait.frames.get(0)))).or_default();
            if known.len() <= MAX_TARGETS && !known.contains(&wait.target) {
                known.push(wait.target);
            }
        }
        leaves
    }

    /// Where the leaf of `wait` is in `names`, to which it is added on first use.
    pub(super) fn index(&mut self, wait: &Wait<'a>) -> u32 {
        let known = self.targets.get(&(wait.call, wait.frames.get(0)));
        let has_few = known.is_some_and(|known| known.len() <= MAX_TARGETS);
        let target = if has_few { wait.target } else { b"" };
        *self.indices.entry([wait.call, target]).or_insert_with(|| {
            let on: &[u8] = if target.is_empty() { b"" } else { b" on " };
            let name = [wait.call, on, target].concat();
            self.names.push(String::from_utf8_lossy(&name).into_owned());
            self.names.len() as u32 - 1
        })
    }
}
