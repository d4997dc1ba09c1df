//! The distinct stacks of some samples or waits. They stay in the log, and are expanded as they are read.

use std::collections::BTreeSet;
use std::iter;
use std::ops::Range;

use fdr_indexer::{Frames, LogSet, Sample};
use fdr_symbols::LookupError;
use rustc_hash::FxHashMap;

use super::leaves::Leaves;
use super::{Amount, CUT, Direction, Options, Subject, Sums, ThreadKey};
use crate::Error;
use crate::frames::{FrameTable, Source, is_allocator, is_recorder};

/// A stack as a log has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recorded<'a> {
    pub frames: Frames<'a>,
    pub log: u32,
    pub is_cut: bool,
    /// For a wait, a frame inside the innermost: an index into the leaves of its [`Expansion`].
    pub leaf: Option<u32>,
}

/// By stack and by index into [`Stacks::threads`].
type Amounts<'a> = FxHashMap<(Recorded<'a>, u32), Amount>;

/// A place in a stack. Both numbers count from the inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub frame: u32,
    pub inlined: u32,
}

/// A function at some address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// What tells a node from its siblings: an index into [`Expansion::labels`].
    pub label: u32,
    pub function: u32,
    pub is_inlined: bool,
    pub is_allocator: bool,
}

/// The steps that each address stands for.
#[derive(Debug)]
pub(crate) struct Expansion {
    pub table: FrameTable,
    pub labels: Vec<Source>,
    /// In the order of the table's addresses, each innermost first; then the step of [`CUT`].
    steps: Vec<Box<[Step]>>,
    leaves: Vec<[Step; 1]>,
}

impl Expansion {
    pub(crate) fn of<'a>(
        logs: &LogSet,
        stacks: impl Iterator<Item = Recorded<'a>>,
        options: &Options,
    ) -> Result<Self, Error> {
        let frames = stacks.flat_map(|stack| {
            stack
                .frames
                .iter()
                .map(move |frame| (stack.log as usize, frame))
        });
        let mut table = FrameTable::of(logs, frames, &options.lookup)?;
        let cut = Source {
            function: table.function(CUT),
            line: None,
        };
        let (mut labels, mut known) = (Vec::new(), FxHashMap::default());
        let mut step = |source: &Source, is_inlined| {
            let function = source.function;
            let label = Source {
                function,
                line: source.line.clone().filter(|_| options.lines),
            };
            let label = *known.entry(label).or_insert_with_key(|label| {
                labels.push(label.clone());
                labels.len() as u32 - 1
            });
            let is_allocator =
                is_allocator(&table.functions().name(function), source.line.as_ref());
            Step {
                label,
                function,
                is_inlined,
                is_allocator,
            }
        };
        let mut steps: Vec<Box<[Step]>> = Vec::with_capacity(table.resolved().len() + 1);
        for resolved in table.resolved() {
            let last = resolved.sources.len() - 1;
            steps.push(if options.no_inline {
                let line = resolved.sources[last].line.clone();
                [step(
                    &Source {
                        function: resolved.symbol,
                        line,
                    },
                    false,
                )]
                .into()
            } else {
                let sources = resolved.sources.iter().enumerate();
                sources
                    .map(|(index, source)| step(source, index < last))
                    .collect()
            });
        }
        steps.push([step(&cut, false)].into());
        Ok(Self {
            table,
            labels,
            steps,
            leaves: Vec::new(),
        })
    }

    fn add_leaf(&mut self, name: &str) {
        let function = self.table.function(name);
        self.leaves.push([Step {
            label: self.labels.len() as u32,
            function,
            is_inlined: false,
            is_allocator: false,
        }]);
        self.labels.push(Source {
            function,
            line: None,
        });
    }

    /// The steps of one frame. The frame after the last is [`CUT`].
    #[inline]
    fn at(&self, stack: Recorded<'_>, frame: u32) -> &[Step] {
        if let (Some(leaf), 0) = (stack.leaf, frame) {
            return &self.leaves[leaf as usize];
        }
        let frame = frame - u32::from(stack.leaf.is_some());
        let frame = stack.frames.get(frame as usize);
        let index = frame.and_then(|frame| self.table.index(stack.log as usize, frame));
        &self.steps[index.unwrap_or(self.steps.len() - 1)]
    }

    /// Puts the steps of a stack into `steps`, innermost first. There is at least one.
    pub(crate) fn expand(
        &self,
        stack: Recorded<'_>,
        without_allocator: bool,
        steps: &mut Vec<(Position, Step)>,
    ) {
        steps.clear();
        let frames = (stack.frames.iter().len() as u32 + u32::from(stack.is_cut)).max(1);
        for frame in 0..frames + u32::from(stack.leaf.is_some()) {
            let positions = (0..).map(|inlined| Position { frame, inlined });
            steps.extend(iter::zip(positions, self.at(stack, frame).iter().copied()));
        }
        if without_allocator
            && let Some(outermost) = steps.iter().rposition(|(_, step)| step.is_allocator)
        {
            steps.drain(..(outermost + 1).min(steps.len() - 1));
        }
    }
}

#[derive(Debug)]
pub(super) struct Stack<'a> {
    recorded: Recorded<'a>,
    pub amount: Amount,
    /// The innermost and the outermost step that count.
    ends: [Position; 2],
    /// An index into [`Stacks::threads`], or 0.
    thread: u32,
}

#[derive(Debug)]
pub(super) struct Stacks<'a> {
    /// In the order of their threads.
    pub all: Vec<Stack<'a>>,
    /// Sorted, and empty if the threads are merged.
    threads: Vec<ThreadKey>,
    pub frames: Expansion,
    pub cut_before_root: Amount,
}

impl<'a> Stacks<'a> {
    pub(super) fn of(
        logs: &'a LogSet,
        subject: Subject,
        options: &Options,
    ) -> Result<(Self, Sums), Error> {
        let mut threads = BTreeSet::new();
        if options.per_thread {
            threads.extend(logs.logs().iter().flat_map(|log| log.side_threads()));
        }
        let threads = Vec::from_iter(threads);
        let (amounts, leaves) = match subject {
            // A wait has no class.
            Subject::Waits if options.classes.is_empty() => distinct_waits(logs, &threads),
            _ => (
                distinct(logs, subject, &options.classes, &threads),
                Vec::new(),
            ),
        };
        let mut all =
            Vec::from_iter(
                amounts
                    .into_iter()
                    .map(|((recorded, thread), amount)| Stack {
                        thread,
                        recorded,
                        amount,
                        ends: Default::default(),
                    }),
            );
        all.sort_unstable_by_key(|stack| stack.thread);
        let mut frames = Expansion::of(logs, all.iter().map(|stack| stack.recorded), options)?;
        leaves.iter().for_each(|name| frames.add_leaf(name));
        let functions = frames.table.functions();
        let root = options.root.as_deref().filter(|_| !all.is_empty());
        let root = root
            .map(|name| find_root(&frames.table, name))
            .transpose()?;
        let without_allocator = subject == Subject::Allocations && !options.keep_allocator;

        let (mut sums, mut cut_before_root) = (Sums::default(), Amount::default());
        // With each function's totals, the last stack that was added to them.
        let mut totals = vec![(0, super::Totals::default()); functions.len()];
        let (mut steps, mut number) = (Vec::new(), 0usize);
        all.retain_mut(|stack| {
            frames.expand(stack.recorded, without_allocator, &mut steps);
            let names = steps.iter().map(|(_, step)| functions.name(step.function));
            if subject == Subject::Faults && is_recorder(names) {
                return false;
            }
            let is_cut = stack.recorded.is_cut || stack.recorded.frames.get(0).is_none();
            let outermost = steps.iter().rposition(|(_, step)| {
                root.as_ref()
                    .is_none_or(|root| root.contains(&step.function))
            });
            match outermost {
                None if is_cut => cut_before_root += stack.amount,
                Some(_) if is_cut && root.is_none() => sums.cut += stack.amount,
                _ => {}
            }
            let Some(outermost) = outermost else {
                return false;
            };
            stack.ends = [steps[0].0, steps[outermost].0];
            sums.total += stack.amount;
            totals[steps[0].1.function as usize].1.exclusive += stack.amount;
            number += 1;
            for (_, step) in &steps[..=outermost] {
                let (last, totals) = &mut totals[step.function as usize];
                if std::mem::replace(last, number) != number {
                    totals.inclusive += stack.amount;
                }
            }
            true
        });
        sums.functions = iter::zip(0.., totals.into_iter().map(|(_, totals)| totals)).collect();
        frames.table.set_demangle(!options.mangled);
        Ok((
            Self {
                all,
                threads,
                frames,
                cut_before_root,
            },
            sums,
        ))
    }

    /// Where each thread's stacks are in `all`.
    pub(super) fn by_thread(&self) -> impl Iterator<Item = (Option<ThreadKey>, Range<usize>)> {
        let mut end = 0;
        let groups = self.all.chunk_by(|a, b| a.thread == b.thread);
        groups.map(move |stacks| {
            end += stacks.len();
            let thread = self.threads.get(stacks[0].thread as usize);
            (thread.copied(), end - stacks.len()..end)
        })
    }

    /// The step of a stack that comes after the one at `from`, or else its first.
    #[inline]
    pub(super) fn next(
        &self,
        stack: u32,
        from: Option<Position>,
        direction: Direction,
    ) -> Option<(Position, Step)> {
        let Stack {
            recorded,
            ends: [inner, outer],
            ..
        } = self.all[stack as usize];
        let at = |frame| self.frames.at(recorded, frame);
        let (frame, inlined) = match (direction, from) {
            (Direction::TopDown, None) => (outer.frame, Some(outer.inlined)),
            (Direction::BottomUp, None) => (inner.frame, Some(inner.inlined)),
            (Direction::TopDown, Some(from)) if from == inner => return None,
            (Direction::BottomUp, Some(from)) if from == outer => return None,
            (Direction::TopDown, Some(Position { frame, inlined: 0 })) => (frame - 1, None),
            (Direction::TopDown, Some(from)) => (from.frame, Some(from.inlined - 1)),
            (Direction::BottomUp, Some(from))
                if at(from.frame)[from.inlined as usize].is_inlined =>
            {
                (from.frame, Some(from.inlined + 1))
            }
            (Direction::BottomUp, Some(from)) => (from.frame + 1, Some(0)),
        };
        let steps = at(frame);
        let inlined = inlined.unwrap_or(steps.len() as u32 - 1);
        Some((Position { frame, inlined }, steps[inlined as usize]))
    }
}

fn thread_of(sample: &Sample<'_>) -> ThreadKey {
    (sample.pid, sample.tid, sample.incarnation)
}

fn distinct<'a>(
    logs: &'a LogSet,
    subject: Subject,
    classes: &[String],
    threads: &[ThreadKey],
) -> Amounts<'a> {
    let mut amounts = Amounts::default();
    for (log, samples) in iter::zip(0.., logs.logs().iter().map(|log| log.samples())) {
        samples.for_each(|sample| {
            let has_class =
                classes.is_empty() || classes.iter().any(|class| class.as_bytes() == sample.class);
            if subject.includes(sample.kind) && has_class && sample.weight > 0 {
                let recorded = Recorded {
                    frames: sample.frames,
                    log,
                    is_cut: sample.cut,
                    leaf: None,
                };
                let thread = threads.binary_search(&thread_of(&sample)).unwrap_or(0) as u32;
                *amounts.entry((recorded, thread)).or_default() += Amount::of(&sample);
            }
        });
    }
    amounts
}

/// Returns the names of the leaves too.
fn distinct_waits<'a>(logs: &'a LogSet, threads: &[ThreadKey]) -> (Amounts<'a>, Vec<String>) {
    let mut leaves = Leaves::of(logs.logs().iter().flat_map(|log| log.waits()));
    let mut amounts = Amounts::default();
    for (index, log) in iter::zip(0.., logs.logs()) {
        for wait in log.waits() {
            let recorded = Recorded {
                frames: wait.frames,
                log: index,
                is_cut: wait.cut,
                leaf: Some(leaves.index(&wait)),
            };
            let thread = threads.binary_search(&(wait.pid, wait.tid, wait.incarnation));
            *amounts
                .entry((recorded, thread.unwrap_or(0) as u32))
                .or_default() += Amount {
                count: 1,
                value: log.clock().nanoseconds(wait.duration_ticks()),
            };
        }
    }
    (amounts, leaves.names)
}

/// The function that `query` names, or all matches if they have the same full name.
fn find_root(table: &FrameTable, query: &str) -> Result<Vec<u32>, LookupError> {
    let error = match table.functions().find(query) {
        Ok(function) => return Ok(vec![function]),
        Err(error) => error,
    };
    if let LookupError::Ambiguous {
        candidates, count, ..
    } = &error
    {
        let same_name = candidates
            .iter()
            .take(1)
            .flat_map(|(_, name)| table.find(name));
        let same_name = Vec::from_iter(same_name);
        if same_name.len() == *count {
            return Ok(same_name);
        }
    }
    Err(error)
}
