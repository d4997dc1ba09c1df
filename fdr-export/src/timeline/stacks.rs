//! The stacks of samples, waits and wake-ups as lists of numbered names.

use fdr_analysis::frames::FrameTable;
use fdr_analysis::tree::{CUT, Options};
use fdr_indexer::{Frames, Log, Sample};

use crate::Error;

pub(crate) struct Stacks<'a> {
    log: &'a Log,
    options: &'a Options,
    table: FrameTable,
}

impl<'a> Stacks<'a> {
    /// Looks up the addresses of `stacks`, which are `log`'s.
    pub(crate) fn of(
        log: &'a Log,
        stacks: impl Iterator<Item = Frames<'a>>,
        options: &'a Options,
    ) -> Result<Self, Error> {
        let mut frames = stacks
            .flat_map(|stack| stack.iter().map(|frame| (0, frame)))
            .peekable();
        let mut table = match frames.peek() {
            Some(_) => FrameTable::of(&log.clone().into(), frames, &options.lookup)?,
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

    /// A stack's functions, outermost first. There is at least one.
    pub(crate) fn expand(&self, frames: Frames<'_>, is_cut: bool) -> Vec<u32> {
        let mut stack = self.table.stack(0, frames, self.options.no_inline);
        if is_cut || stack.is_empty() {
            stack.insert(0, self.table.functions().len() as u32);
        }
        stack
    }

    /// The file and line of the innermost frame, if DWARF has them.
    pub(crate) fn place(&self, frames: Frames<'_>) -> Option<String> {
        let line = self.table.get(0, frames.get(0)?)?.sources[0]
            .line
            .as_ref()?;
        Some(format!("{}:{}", line.file, line.number))
    }
}
