//! Moves through a profile's tree, and makes the nodes on its way.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use super::calls::{Calls, ticks};
use super::stacks::{Position, Stacks};
use super::{Amount, Content, Direction, PARTIAL, Profile, Totals};
use crate::call_tree::{Mark, Node, Root};
use crate::frames::Line;

/// How far a stack has been read.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    /// For calls, the node of the innermost frame.
    stack: u32,
    depth: u32,
    /// For calls, `frame` is a node.
    position: Position,
    /// `None` once the stack has ended.
    label: Option<u32>,
    is_inlined: bool,
}

#[derive(Clone, Debug, Default)]
struct Branch {
    label: u32,
    amount: Amount,
    is_inlined: bool,
    is_partial: bool,
    /// Its range in `cursors`. A top-down tree of calls needs no cursors: there `start` is the node's
    /// index, or 0 above all threads.
    range: Range<usize>,
}

/// A place in one of a [`Profile`]'s trees.
///
/// It starts above the roots, where the name is empty and the amount is the profile's total. Siblings
/// come largest first, by [`Subject::size`](super::Subject::size). A move that is not possible returns `false` and
/// changes nothing.
///
/// The stacks that pass through a node lie side by side in `cursors`. Going down reads one more frame
/// of each and sorts them by it, which leaves the ranges of all nodes further up as they were.
#[derive(Clone, Debug)]
pub struct Walker<'p> {
    profile: &'p Profile<'p>,
    direction: Direction,
    cursors: Vec<Cursor>,
    /// For each depth, the siblings and which of them is on the path.
    levels: Vec<(Vec<Branch>, usize)>,
}

impl<'p> Walker<'p> {
    pub(super) fn new(profile: &'p Profile<'p>, direction: Direction) -> Self {
        let cursors: Vec<Cursor> = match (&profile.content, direction) {
            (Content::Stacks(stacks), _) => {
                (0..stacks.all.len() as u32).map(Cursor::before).collect()
            }
            (Content::Calls(calls), Direction::BottomUp) => calls
                .nodes()
                .map(|(_, node)| Cursor::before(node.index()))
                .collect(),
            (Content::Calls(_), Direction::TopDown) => Vec::new(),
        };
        let top = Branch {
            amount: profile.sums.total,
            range: 0..cursors.len(),
            ..Branch::default()
        };
        Self::above(profile, direction, cursors, top)
    }

    /// The top-down tree of the calls under one root.
    pub(super) fn of_root(profile: &'p Profile<'p>, root: Root<'_>) -> Self {
        let top = Branch {
            amount: ticks(root.total_ticks()),
            range: root.index() as usize..root.index() as usize,
            ..Branch::default()
        };
        Self::above(profile, Direction::TopDown, Vec::new(), top)
    }

    /// The top-down tree of some of the stacks.
    pub(super) fn of_stacks(
        profile: &'p Profile<'p>,
        stacks: &Stacks<'_>,
        range: Range<usize>,
    ) -> Self {
        let mut top = Branch {
            range: 0..range.len(),
            ..Branch::default()
        };
        for stack in &stacks.all[range.clone()] {
            top.amount += stack.amount;
        }
        let cursors = range.map(|stack| Cursor::before(stack as u32)).collect();
        Self::above(profile, Direction::TopDown, cursors, top)
    }

    fn above(
        profile: &'p Profile<'p>,
        direction: Direction,
        cursors: Vec<Cursor>,
        top: Branch,
    ) -> Self {
        Self {
            profile,
            direction,
            cursors,
            levels: vec![(vec![top], 0)],
        }
    }

    /// Goes to the first child.
    pub fn down(&mut self) -> bool {
        let mut children = match (&self.profile.content, self.direction) {
            (Content::Calls(calls), Direction::TopDown) => self.callees(calls),
            _ => self.split(),
        };
        if children.is_empty() {
            return false;
        }
        if self.profile.off.any() {
            for child in &mut children {
                child.is_partial = self.is_partial() || self.profile.off.contains(child.label);
            }
        }
        children.sort_by_cached_key(|child| {
            let (function, line) = self.label(child.label);
            let size = (self.profile.subject.size(child.amount), child.amount.count);
            (Reverse(size), self.profile.functions().name(function), line)
        });
        self.levels.push((children, 0));
        true
    }

    /// Goes to the next sibling.
    pub fn next_sibling(&mut self) -> bool {
        let depth = self.depth();
        let (siblings, index) = &mut self.levels[depth];
        let has_next = *index + 1 < siblings.len();
        *index += usize::from(has_next);
        has_next
    }

    /// Goes to the parent.
    pub fn up(&mut self) -> bool {
        self.depth() > 0 && self.levels.pop().is_some()
    }

    /// Goes to the next node that is not under this one. If there is none, it ends above the roots.
    pub fn skip_branch(&mut self) -> bool {
        while !self.next_sibling() {
            if !self.up() {
                return false;
            }
        }
        true
    }

    /// 1 at a root.
    pub fn depth(&self) -> usize {
        self.levels.len() - 1
    }

    /// How many children the parent has, this one included.
    pub fn sibling_count(&self) -> usize {
        self.levels[self.depth()].0.len()
    }

    /// The function's id in [`Profile::functions`].
    pub fn function(&self) -> Option<u32> {
        (self.depth() > 0).then(|| self.label(self.branch().label).0)
    }

    /// The function's name.
    pub fn name(&self) -> Cow<'p, str> {
        self.function().map_or("".into(), |function| {
            self.profile.functions().name(function)
        })
    }

    /// The line, if [`Options::lines`](super::Options::lines) asks for it and DWARF has it.
    pub fn line(&self) -> Option<&'p Line> {
        self.function()
            .and_then(|_| self.label(self.branch().label).1)
    }

    /// Whether the function was inlined in all the node's stacks.
    pub fn is_inlined(&self) -> bool {
        self.branch().is_inlined
    }

    /// Whether this function, or one on the way here, was switched off for a time, so that calls may be missing.
    pub fn is_partial(&self) -> bool {
        self.branch().is_partial
    }

    /// The name, followed by [`PARTIAL`] if this very function was switched off for a time.
    pub fn display_name(&self) -> Cow<'p, str> {
        match self.function() {
            Some(function) if self.profile.off.contains(function) => self.name() + PARTIAL,
            _ => self.name(),
        }
    }

    /// The sum of the stacks that pass through this node.
    pub fn amount(&self) -> Amount {
        self.profile.in_units(self.branch().amount)
    }

    /// The sum of all stacks that hold the function, however often.
    pub fn inclusive(&self) -> Amount {
        self.profile.in_units(self.totals().inclusive)
    }

    /// The sum of all stacks whose innermost frame is the function.
    pub fn exclusive(&self) -> Amount {
        self.profile.in_units(self.totals().exclusive)
    }

    /// How many complete calls the node has, in a top-down tree of calls. It is 0 in any other.
    pub fn complete_calls(&self) -> u64 {
        match (&self.profile.content, self.direction, self.depth()) {
            (Content::Calls(calls), Direction::TopDown, 1..) => {
                let node = calls.node(self.branch().range.start as u32);
                node.leaves().calls + node.callers().calls
            }
            _ => 0,
        }
    }

    /// How many of the node's calls have this mark. Bottom-up, the roots have all marks.
    pub fn marked(&self, mark: Mark) -> u64 {
        let range = self.branch().range.clone();
        match (&self.profile.content, self.direction, self.depth()) {
            (Content::Calls(calls), Direction::TopDown, 1..) => {
                calls.node(range.start as u32).marked(mark)
            }
            (Content::Calls(calls), Direction::BottomUp, 1) => self.cursors[range]
                .iter()
                .map(|cursor| calls.node(cursor.stack).marked(mark))
                .sum(),
            _ => 0,
        }
    }

    fn branch(&self) -> &Branch {
        let (siblings, index) = &self.levels[self.depth()];
        &siblings[*index]
    }

    fn totals(&self) -> Totals {
        let totals = self
            .function()
            .and_then(|function| self.profile.sums.functions.get(&function));
        totals.copied().unwrap_or_default()
    }

    fn label(&self, label: u32) -> (u32, Option<&'p Line>) {
        match &self.profile.content {
            Content::Calls(_) => (label, None),
            Content::Stacks(stacks) => {
                let source = &stacks.frames.labels[label as usize];
                (source.function, source.line.as_ref())
            }
        }
    }

    fn callees(&self, calls: &Calls<'_>) -> Vec<Branch> {
        let branch = |node: Node<'_>| Branch {
            label: node.function(),
            amount: ticks(node.total_ticks()),
            is_inlined: false,
            is_partial: false,
            range: node.index() as usize..node.index() as usize,
        };
        match self.branch().range.start {
            0 => calls
                .tree
                .roots()
                .flat_map(|root| root.children())
                .map(branch)
                .collect(),
            node => calls.node(node as u32).children().map(branch).collect(),
        }
    }

    fn split(&mut self) -> Vec<Branch> {
        let (range, depth) = (self.branch().range.clone(), self.depth() as u32 + 1);
        let (content, direction) = (&self.profile.content, self.direction);
        let cursors = &mut self.cursors[range.clone()];
        for cursor in cursors.iter_mut() {
            // The cursor is past this depth from an earlier visit, so it starts over.
            if cursor.depth > depth {
                cursor.depth = 0;
            }
            while cursor.depth < depth {
                cursor.advance(content, direction);
            }
        }
        cursors.sort_unstable_by_key(|cursor| cursor.label);
        let mut end = range.start;
        let branches = cursors
            .chunk_by(|a, b| a.label == b.label)
            .filter_map(|cursors| {
                end += cursors.len();
                let mut branch = Branch {
                    label: cursors[0].label?,
                    amount: Amount::default(),
                    is_inlined: cursors.iter().all(|cursor| cursor.is_inlined),
                    is_partial: false,
                    range: end - cursors.len()..end,
                };
                for cursor in cursors {
                    branch.amount += match content {
                        Content::Calls(calls) => ticks(calls.node(cursor.stack).self_ticks()),
                        Content::Stacks(stacks) => stacks.all[cursor.stack as usize].amount,
                    };
                }
                Some(branch)
            });
        branches.collect()
    }
}

impl Cursor {
    fn before(stack: u32) -> Self {
        Self {
            stack,
            ..Self::default()
        }
    }

    #[inline]
    fn advance(&mut self, content: &Content<'_>, direction: Direction) {
        let from = (self.depth > 0).then_some(self.position);
        self.depth += 1;
        self.label = match content {
            Content::Calls(calls) => {
                let node = from.map_or(Some(calls.node(self.stack)), |from| {
                    calls.node(from.frame).parent()
                });
                node.map(|node| {
                    self.position.frame = node.index();
                    node.function()
                })
            }
            Content::Stacks(stacks) => {
                stacks
                    .next(self.stack, from, direction)
                    .map(|(position, step)| {
                        (self.position, self.is_inlined) = (position, step.is_inlined);
                        step.label
                    })
            }
        };
    }
}
