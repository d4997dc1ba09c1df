//! Calls and time by call path. Its JSON is a flat list, since readers of JSON limit its nesting.

use std::borrow::Cow;

use fdr_analysis::call_tree::{CallTree, Node, Options, Root};
use fdr_indexer::LogSet;
use serde::{Serialize, Serializer};

use crate::partial::OffMarks;
use crate::paths::MARKS;
use crate::{Diagnostics, Result};

/// A tree of call paths. It serializes as the JSON of `fdr stack`.
pub struct Report<'a> {
    logs: &'a LogSet,
    /// The tree, in ticks and ids.
    pub tree: CallTree<'a>,
}

impl<'a> Report<'a> {
    /// The tree of all `logs` together.
    pub fn of(logs: &'a LogSet, options: Options, diagnostics: &mut Diagnostics) -> Result<Self> {
        let tree = CallTree::of(logs, options)?;
        diagnostics.warn_of(logs);
        Ok(Self { logs, tree })
    }
}

#[derive(Serialize)]
struct Document<'a> {
    threads: Vec<Thread<'a>>,
}

#[derive(Serialize)]
struct Thread<'a> {
    pid: Option<u32>,
    tid: Option<u32>,
    name: Option<&'a str>,
    total_ns: u64,
    stacks: Stacks<'a>,
}

/// Made as it is written.
struct Stacks<'a>(&'a Report<'a>, Root<'a>);

#[derive(Serialize)]
struct Stack<'a> {
    parent: Option<usize>,
    depth: usize,
    function_id: u32,
    function: Cow<'a, str>,
    calls: u64,
    total_ns: u64,
    self_ns: u64,
    #[serde(flatten)]
    off: OffMarks,
    #[serde(serialize_with = "marks")]
    marks: Node<'a>,
}

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let threads = self.tree.roots().map(|root| Thread {
            pid: root.thread().map(|thread| thread.pid()),
            tid: root.thread().map(|thread| thread.tid()),
            name: root.thread().and_then(|thread| thread.name()),
            total_ns: self.logs.clock().nanoseconds(root.total_ticks()),
            stacks: Stacks(self, root),
        });
        Document {
            threads: threads.collect(),
        }
        .serialize(serializer)
    }
}

impl Serialize for Stacks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Report { logs, tree, .. }, root) = self;
        let mut callers = Vec::new();
        serializer.collect_seq(
            root.walk(|_, _| {})
                .enumerate()
                .map(|(index, (depth, node))| {
                    callers.truncate(depth);
                    let parent = callers.last().copied();
                    callers.push(index);
                    Stack {
                        parent,
                        depth,
                        function_id: node.function(),
                        function: logs.symbols().name(node.function()),
                        calls: node.calls(),
                        total_ns: logs.clock().nanoseconds(node.total_ticks()),
                        self_ns: logs.clock().nanoseconds(node.self_ticks()),
                        off: OffMarks {
                            partial: node.is_partial(),
                            includes_off: tree.includes_off(),
                        },
                        marks: node,
                    }
                }),
        )
    }
}

fn marks<S: Serializer>(node: &Node<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    let counts = MARKS
        .iter()
        .map(|&(mark, name, _)| (name, node.marked(mark)));
    serializer.collect_map(counts.filter(|&(_, calls)| calls > 0))
}
