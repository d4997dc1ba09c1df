//! Several logs, read as one.

mod merge_symbols;
mod recording;
mod translator;

pub(crate) use merge_symbols::{NewIds, merge_symbols};

use std::borrow::Cow;

use fdr_symbols::Symbols;

use crate::calls::{CallVisitor, visit_thread};
use crate::clock::Clock;
use crate::diagnostics::Error;
use crate::log::Log;
use translator::Translator;

/// One or more logs with common function ids and a common clock, which is what analyses read.
///
/// Functions are matched by name, so the logs may come from different builds; one without a name
/// keeps its id. The first log's ids and ticks stay as they are. The ticks of the others are scaled
/// to its rate, and shifted so that all logs start together.
#[derive(Clone, Debug)]
pub struct LogSet {
    logs: Vec<Log>,
    new_ids: Vec<NewIds>,
    clock: Clock,
    /// `None` while the first log's own will do.
    symbols: Option<Symbols>,
}

impl From<Log> for LogSet {
    fn from(log: Log) -> Self {
        Self {
            clock: *log.clock(),
            logs: vec![log],
            new_ids: vec![NewIds::default()],
            symbols: None,
        }
    }
}

impl LogSet {
    /// `first` and the `others`.
    pub fn new(first: Log, others: impl IntoIterator<Item = Log>) -> Self {
        let mut set = Self::from(first);
        for log in others {
            let symbols = set
                .symbols
                .get_or_insert_with(|| set.logs[0].symbols().clone());
            set.new_ids
                .push(merge_symbols(symbols, log.symbols()).into());
            set.logs.push(log);
        }
        set
    }

    pub(crate) fn from_parts(
        logs: Vec<Log>,
        new_ids: Vec<NewIds>,
        symbols: Symbols,
        clock: Clock,
    ) -> Self {
        Self {
            logs,
            new_ids,
            clock,
            symbols: Some(symbols),
        }
    }

    /// Gives `visitor` the calls of the log at `index` in the common ids and ticks.
    pub(crate) fn translator<V>(&self, index: usize, visitor: V) -> Translator<'_, V> {
        Translator {
            visitor,
            new_ids: &self.new_ids[index],
            from: *self.logs[index].clock(),
            to: self.clock,
        }
    }

    /// Whether the first log's calls need no translation.
    fn follows_first(&self) -> bool {
        self.new_ids[0].is_empty() && self.clock == *self.logs[0].clock()
    }

    /// Where logs overlap, gives each complete call of `function` all the callees that its own log has.
    /// Those then repeat another log's, so the result is only good for taking that function's calls apart.
    pub fn with_whole_calls_of(&self, function: u32) -> Result<Cow<'_, Self>, Error> {
        let mut threads = self.logs.iter().flat_map(Log::threads);
        if threads.all(|thread| thread.unpartitioned.is_none()) {
            return Ok(Cow::Borrowed(self));
        }
        let mut set = self.clone();
        for (index, log) in set.logs.iter_mut().enumerate() {
            log.restore_calls(|id| self.common_id(index, id) == function)?;
        }
        Ok(Cow::Owned(set))
    }

    /// The logs, each with its own ids, clock and warnings.
    pub fn logs(&self) -> &[Log] {
        &self.logs
    }

    /// The names of the common ids.
    pub fn symbols(&self) -> &Symbols {
        self.symbols.as_ref().unwrap_or(self.logs[0].symbols())
    }

    /// The common id of the function that the log at `index` calls `id`.
    pub fn common_id(&self, index: usize, id: u32) -> u32 {
        self.new_ids[index].get(&id).copied().unwrap_or(id)
    }

    /// Where a tick of the log at `index` lies on the common clock.
    pub fn common_tick(&self, index: usize, tick: u64) -> u64 {
        self.translator(index, ()).tick(tick)
    }

    /// The common clock.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// [`Log::fold_calls`] on each log in turn. `new_visitor` is given the log's index.
    pub fn fold_calls<'a, V>(
        &'a self,
        new_visitor: impl Fn(usize) -> V + Sync,
    ) -> Result<Vec<V>, Error>
    where
        V: CallVisitor<'a> + Send,
    {
        let mut visitors = Vec::new();
        for (index, log) in self.logs.iter().enumerate() {
            if index == 0 && self.follows_first() {
                visitors = log.fold_calls(|| new_visitor(0))?;
                continue;
            }
            let translated = log.fold_calls(|| self.translator(index, new_visitor(index)))?;
            visitors.extend(translated.into_iter().map(|translator| translator.visitor));
        }
        Ok(visitors)
    }

    /// Gives all calls of the log at `index` to one visitor, in order, on this core.
    pub fn visit_calls<'a, V: CallVisitor<'a>>(
        &'a self,
        index: usize,
        visitor: V,
    ) -> Result<V, Error> {
        let mut translator = self.translator(index, visitor);
        for thread in self.logs[index].threads() {
            visit_thread(thread, &mut translator)?;
        }
        Ok(translator.visitor)
    }
}
