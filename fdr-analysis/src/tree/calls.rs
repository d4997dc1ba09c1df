//! Traced calls as stacks: each call path is one, and weighs its self time.

use fdr_indexer::LogSet;
use fdr_symbols::{Symbol, Symbols};
use rustc_hash::FxHashMap;

use super::{Amount, Sums};
use crate::Error;
use crate::call_tree::{CallTree, Node, Options, RECORDER};

#[derive(Debug)]
pub(super) struct Calls<'a> {
    pub tree: CallTree<'a>,
    /// The logs' names and the recorder's, if the tree may have a node for that.
    pub names: Option<Symbols>,
}

pub(super) fn ticks(count: u64) -> Amount {
    Amount { count, value: 0 }
}

impl<'a> Calls<'a> {
    pub(super) fn of(logs: &'a LogSet, per_thread: bool) -> Result<Self, Error> {
        let options = Options {
            per_thread,
            separate_recorder: true,
            ..Options::default()
        };
        let names = logs.event_cost().is_known().then(|| {
            let mut names = logs.symbols().clone();
            names.insert(RECORDER, Symbol::new("[recorder]"));
            names
        });
        Ok(Self {
            names,
            tree: CallTree::of(logs, options)?,
        })
    }

    pub(super) fn node(&self, index: u32) -> Node<'_> {
        Node::at(&self.tree, index)
    }

    /// Each node with its depth, before those under it.
    pub(super) fn nodes(&self) -> impl Iterator<Item = (usize, Node<'_>)> {
        self.tree.roots().flat_map(|root| root.walk(|_, _| {}))
    }

    pub(super) fn sums(&self) -> Sums {
        let mut sums = Sums::default();
        let (mut path, mut on_path) = (Vec::new(), FxHashMap::<u32, u32>::default());
        for (depth, node) in self.nodes() {
            for function in path.drain(depth..) {
                *on_path.entry(function).or_default() -= 1;
            }
            path.push(node.function());
            let totals = sums.functions.entry(node.function()).or_default();
            let frames = on_path.entry(node.function()).or_default();
            if *frames == 0 {
                totals.inclusive += ticks(node.total_ticks());
            }
            *frames += 1;
            totals.exclusive += ticks(node.self_ticks());
            sums.total += ticks(node.self_ticks());
        }
        sums
    }
}
