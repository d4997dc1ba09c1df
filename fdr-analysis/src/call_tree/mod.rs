//! Every distinct call path, with its calls and its time.
//!
//! A [`CallTree`] has a [`Root`] for each thread, or one for all. Under it, a [`Node`] stands for all
//! calls that were made by the same chain of callers. Incomplete calls are in the tree too, with the
//! time that was recorded for them and a [`Mark`].
//!
//! ```no_run
//! use fdr_analysis::call_tree::{CallTree, Options};
//!
//! let logs = fdr_indexer::Log::open("run.fdr")?.into();
//! let tree = CallTree::of(&logs, Options::default())?;
//! for root in tree.roots() {
//!     for (depth, node) in root.walk(|_, callees| callees.sort_by_key(|node| node.function())) {
//!         let name = logs.symbols().name(node.function());
//!         println!("{depth} {name}: {} calls, {} ticks", node.calls(), node.total_ticks());
//!     }
//! }
//! # Ok::<(), fdr_analysis::Error>(())
//! ```

mod gather;
mod node;
mod recorder;

use fdr_indexer::{LogSet, SwitchedOff, Thread};

use crate::Error;
use crate::paths::Paths;
use gather::Sums;
pub use node::{Mark, Node, Root, Timed};
pub(crate) use recorder::RECORDER;

/// How many nodes a tree may have. It bounds the memory, on any number of cores.
pub(crate) const MAX_PATHS: usize = 1 << 21;

/// What kind of [`CallTree`] to make.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Gives each thread a root of its own. Logs of the same process share their threads' roots.
    pub per_thread: bool,
    /// Takes the upper bound of an unwound call as its duration, in [`Timed`].
    pub time_unwound: bool,
    /// Moves the cost of recording from the self times to an outermost node of its own.
    pub(crate) separate_recorder: bool,
}

/// The calls of some logs, summed by path.
#[derive(Debug)]
pub struct CallTree<'a> {
    /// The first step of each path is no function, but an index into `threads`.
    sums: Sums,
    /// Empty if the threads are merged.
    threads: Vec<&'a Thread>,
    options: Options,
    total_ticks: Vec<u64>,
    /// By node. Empty if no function was off.
    partial: Vec<bool>,
    /// Each node's first child and next sibling, or [`Paths::ROOT`].
    links: Vec<[u32; 2]>,
}

impl<'a> CallTree<'a> {
    /// Reads all calls of `logs`. Fails if they have more than 2,097,152 paths.
    pub fn of(logs: &'a LogSet, options: Options) -> Result<Self, Error> {
        let mut threads: Vec<&Thread> = Vec::new();
        if options.per_thread {
            threads.extend(logs.logs().iter().flat_map(|log| log.threads()));
            threads.sort_by_key(|thread| gather::identity(thread));
            threads.dedup_by_key(|thread| gather::identity(thread));
        }
        let mut sums = gather::gather(logs, &threads, options, MAX_PATHS)?;
        if options.separate_recorder {
            recorder::separate(&mut sums, logs.event_cost());
        }

        let mut total_ticks: Vec<u64> = sums.nodes.iter().map(|node| node.self_ticks).collect();
        let mut links = vec![[Paths::ROOT; 2]; total_ticks.len()];
        // In reverse order, children are done before their parent, and each list of siblings ends up in
        // order.
        for node in (1..total_ticks.len()).rev() {
            let parent = sums.paths.parent(node as u32) as usize;
            total_ticks[parent] = total_ticks[parent].saturating_add(total_ticks[node]);
            links[node][1] = std::mem::replace(&mut links[parent][0], node as u32);
        }
        Ok(Self {
            partial: partial_nodes(&sums.paths, &logs.switched_off()),
            sums,
            threads,
            options,
            total_ticks,
            links,
        })
    }

    /// The roots that have any calls, in order of pid and tid.
    pub fn roots(&self) -> impl Iterator<Item = Root<'_>> {
        let all = 0..self.threads.len().max(1) as u32;
        let roots = all.filter_map(|thread| self.sums.paths.get(Paths::ROOT, thread));
        roots
            .map(|index| Root::new(self, index))
            .filter(|root| root.children().next().is_some())
    }

    /// Whether any function was switched off. Its time may then count as its caller's self time, and its
    /// callees as its caller's.
    pub fn includes_off(&self) -> bool {
        !self.partial.is_empty()
    }

    /// How many calls in the whole tree have this mark.
    pub fn marked(&self, mark: Mark) -> u64 {
        let marks = self.sums.marks.iter();
        marks
            .filter(|((_, kind), _)| *kind == mark)
            .map(|(_, calls)| calls)
            .sum()
    }
}

fn partial_nodes(paths: &Paths, off: &SwitchedOff) -> Vec<bool> {
    let mut partial = vec![false; if off.any() { paths.len() } else { 0 }];
    for node in 1..partial.len() as u32 {
        let parent = paths.parent(node);
        partial[node as usize] = parent != Paths::ROOT
            && (partial[parent as usize] || off.contains(paths.function(node)));
    }
    partial
}
