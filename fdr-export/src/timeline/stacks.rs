//! Samples' stacks as lists of numbered names.

use fdr_analysis::frames::FrameTable;
use fdr_analysis::tree::{CUT, Options};
use fdr_indexer::{Log, Sample};

use crate::Error;

pub(crate) struct Stacks<'a> {
    log: &'a Log,
    options: &'a Options,
    table: FrameTable,
}

impl<'a> Stacks<'a> {
    pub(crate) fn of(log: &'a Log, options: &'a Options) -> Result<Self, Error> {
        let mut table = match log.samples().next() {
            Some(_) => FrameTable::of_samples(&log.clone().into(), &options.lookup)?,
            None => FrameTable::default(),
        };
        table.set_demangle(!options.mangled);
        Ok(Self {
            log,
            options,
            table,
        })
    }

    /// Those of the chosen classes.
    pub(crate) fn samples(&self) -> impl Iterator<Item = Sample<'a>> {
        let classes = &self.options.classes;
        self.log.samples().filter(move |sample| {
            classes.is_empty() || classes.iter().any(|class| class.as_bytes() == sample.class)
        })
    }

    /// The names that [`Self::expand`] refers to.
    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        let functions = self.table.functions();
        let names = (0..functions.len() as u32).map(|id| functions.name(id).to_string());
        names.chain([CUT.to_string()])
    }

    /// A sample's functions, outermost first. There is at least one.
    pub(crate) fn expand(&self, sample: &Sample<'_>) -> Vec<u32> {
        let mut stack = Vec::with_capacity(sample.frames.iter().len() + 1);
        let frames = sample.frames.iter();
        for resolved in frames.filter_map(|frame| self.table.get(0, frame)) {
            if self.options.no_inline {
                stack.push(resolved.symbol);
            } else {
                stack.extend(resolved.sources.iter().map(|source| source.function));
            }
        }
        if sample.cut || stack.is_empty() {
            stack.push(self.table.functions().len() as u32);
        }
        stack.reverse();
        stack
    }
}
