//! Several logs, read as one.

use std::borrow::Cow;
use std::sync::Arc;

use fdr_symbols::Symbols;
use rustc_hash::FxHashMap;

use crate::calls::{Call, CallVisitor, Entry, Span};
use crate::clock::Clock;
use crate::error::Error;
use crate::events::Event;
use crate::log::Log;
use crate::thread::Thread;

/// The ids of one log that change.
pub(crate) type NewIds = Arc<FxHashMap<u32, u32>>;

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
        if threads.all(|thread| thread.undivided.is_none()) {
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
            crate::calls::visit_thread(thread, &mut translator)?;
        }
        Ok(translator.visitor)
    }
}

/// Adds `other` to `common`, and returns those of its ids that change.
pub(crate) fn merge_symbols(common: &mut Symbols, other: &Symbols) -> FxHashMap<u32, u32> {
    // Static functions may share a name. The first of them is matched with the first, and so on.
    let mut by_name = FxHashMap::<Cow<'_, str>, Vec<u32>>::default();
    for (id, symbol) in common.iter().collect::<Vec<_>>().into_iter().rev() {
        by_name.entry(symbol.name().into()).or_default().push(id);
    }
    let matches: Vec<_> = other
        .iter()
        .map(|(id, symbol)| {
            (
                id,
                symbol,
                by_name.get_mut(symbol.name()).and_then(Vec::pop),
            )
        })
        .collect();

    // Counts down, far from the ids of functions without names.
    let mut spare_ids = (1..u32::MAX >> 1).rev();
    let mut new_ids = FxHashMap::default();
    for (id, symbol, known) in matches {
        let new_id = known.unwrap_or_else(|| {
            let is_free = |id: &u32| common.get(*id).is_none();
            let spare = Some(id)
                .filter(is_free)
                .or_else(|| spare_ids.find(is_free))
                .unwrap_or(id);
            common.insert(spare, symbol.clone());
            spare
        });
        if new_id != id {
            new_ids.insert(id, new_id);
        }
    }
    new_ids
}

/// Passes one log's calls on in the set's ids and ticks.
pub(crate) struct Translator<'a, V> {
    pub visitor: V,
    new_ids: &'a FxHashMap<u32, u32>,
    from: Clock,
    to: Clock,
}

impl<V> Translator<'_, V> {
    #[inline]
    fn id(&self, id: u32) -> u32 {
        self.new_ids.get(&id).copied().unwrap_or(id)
    }

    #[inline]
    fn ticks(&self, ticks: u64) -> u64 {
        let is_same_rate = self.from.ticks_per_second() == self.to.ticks_per_second();
        if is_same_rate {
            ticks
        } else if self.to.ticks_per_second() == 1_000_000_000 {
            self.from.nanoseconds(ticks)
        } else {
            self.to.ticks(self.from.nanoseconds(ticks))
        }
    }

    #[inline]
    fn tick(&self, tick: u64) -> u64 {
        let distance = self.ticks(tick.abs_diff(self.from.start_tick()));
        if tick < self.from.start_tick() {
            self.to.start_tick().saturating_sub(distance)
        } else {
            self.to.start_tick().saturating_add(distance)
        }
    }
}

impl<'a, V: CallVisitor<'a>> CallVisitor<'a> for Translator<'_, V> {
    type Frame = V::Frame;

    fn begin_thread(&mut self, thread: &'a Thread) -> V::Frame {
        self.visitor.begin_thread(thread)
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut V::Frame) -> V::Frame {
        let (function, tick, seen_tick) = (
            self.id(entry.function),
            self.tick(entry.tick),
            self.tick(entry.seen_tick),
        );
        self.visitor.enter(
            &Entry {
                function,
                tick,
                seen_tick,
                ..*entry
            },
            parent,
        )
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, frame: V::Frame, parent: &mut V::Frame) {
        let start_tick = self.tick(call.start_tick);
        // The duration is scaled as a whole, so that it does not depend on how its ends round.
        let end_tick = start_tick.saturating_add(self.ticks(call.elapsed_ticks()));
        let (function, self_ticks) = (self.id(call.function), self.ticks(call.self_ticks));
        self.visitor.leave(
            &Call {
                function,
                start_tick,
                end_tick,
                self_ticks,
                ..*call
            },
            frame,
            parent,
        );
    }

    fn user_event(&mut self, event: &Event<'a>) {
        self.visitor.user_event(&Event {
            function: self.id(event.function),
            tick: self.tick(event.tick),
            ..*event
        });
    }

    fn span(&mut self, span: &Span) {
        self.visitor.span(&Span {
            function: self.id(span.function),
            start_tick: self.tick(span.start_tick),
            end_tick: self.tick(span.end_tick),
            running_ticks: self.ticks(span.running_ticks),
            ..*span
        });
    }

    fn gap(&mut self, tick: u64) {
        self.visitor.gap(self.tick(tick));
    }
}
