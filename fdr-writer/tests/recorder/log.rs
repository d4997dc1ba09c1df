//! Reads a log into plain values, and checks what must hold of every log that the recorder writes.

use std::collections::{BTreeMap, HashMap};

use fdr_format::{
    BlockVerifier, EventTime, Extension, Header, Record, RecordVisitor, visit_records,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Enter(u32, Option<u64>),
    Exit(u32),
    Event(Vec<u8>),
    Unwound(u32),
    Dropped(u64),
}

#[derive(Debug, Default)]
pub struct Block {
    pub pid: u32,
    pub tid: u32,
    pub incarnation: u64,
    pub sequence: u64,
    pub tick: u64,
    pub wallclock_microseconds: u64,
    pub overwritten: u64,
    pub gap: bool,
    pub depth: u32,
    /// Id, start tick and argument.
    pub open: Vec<(u32, u64, Option<u64>)>,
    pub items: Vec<(u64, Item)>,
    is_tables: bool,
}

#[derive(Debug, Default)]
pub struct Log {
    pub ticks_per_second: u64,
    pub reason: String,
    pub names: HashMap<u32, String>,
    pub thread_names: BTreeMap<u64, String>,
    /// Without the tables.
    pub blocks: Vec<Block>,
    pub overwritten: u64,
    pub dropped: u64,
    pub dropped_names: u64,
    /// Each one's duration, and whether it is cut short.
    pub triggers: Vec<(u64, bool)>,
    pub missed_triggers: u64,
    capacity: u64,
    tick: u64,
    has_end: bool,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Log {
    pub fn snapshot() -> Self {
        let mut bytes = Vec::new();
        fdr_writer::snapshot_to(&mut bytes).unwrap();
        Self::parse(&bytes)
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let log = Self::parse_damaged(bytes);
        log.check_stacks();
        log
    }

    /// Checks only the format.
    pub fn parse_damaged(bytes: &[u8]) -> Self {
        let header = Header::parse(bytes).unwrap();
        let mut verifier = BlockVerifier::new(5);
        visit_records(
            &bytes[Header::SIZE..],
            Header::SIZE as u64,
            5,
            &mut verifier,
        )
        .unwrap();
        assert!(verifier.finish().is_empty());
        let mut log = Self {
            ticks_per_second: header.ticks_per_second,
            capacity: header.buffer_capacity,
            ..Self::default()
        };
        visit_records(&bytes[Header::SIZE..], 0, 5, &mut log).unwrap();
        assert!(log.has_end);
        log.blocks.retain(|block| !block.is_tables);
        log
    }

    /// Each exit closes the innermost call, and each block starts where the one before it ended.
    fn check_stacks(&self) {
        let mut threads = HashMap::new();
        for block in &self.blocks {
            let mut stack: Vec<_> = block.open.iter().map(|&call| Some(call)).collect();
            stack.resize(block.depth as usize, None);
            if let Some((sequence, before)) = threads.remove(&block.incarnation) {
                let before: Vec<Option<_>> = before;
                assert!(block.sequence > sequence);
                assert_eq!(block.sequence > sequence + 1, block.overwritten > 0);
                if !block.gap {
                    assert_eq!(before.len(), stack.len());
                    assert!(
                        before
                            .iter()
                            .zip(&stack)
                            .all(|(a, b)| a.is_none() || b.is_none() || a == b)
                    );
                }
            }
            for (tick, item) in &block.items {
                match *item {
                    Item::Enter(id, argument) => stack.push(Some((id, *tick, argument))),
                    Item::Exit(id) => assert!(
                        stack
                            .pop()
                            .expect("a stray exit")
                            .is_none_or(|call| call.0 == id)
                    ),
                    Item::Unwound(frames) => stack.truncate(stack.len() - frames as usize),
                    _ => {}
                }
            }
            threads.insert(block.incarnation, (block.sequence, stack));
        }
    }

    pub fn items(&self) -> impl Iterator<Item = &(u64, Item)> {
        self.blocks.iter().flat_map(|block| &block.items)
    }

    /// Entries, exits and custom events.
    pub fn events(&self) -> u64 {
        self.items()
            .filter(|(_, item)| !matches!(item, Item::Unwound(_) | Item::Dropped(_)))
            .count() as u64
    }

    /// Kept, overwritten and dropped events.
    pub fn counts(&self) -> [u64; 3] {
        [self.events(), self.overwritten, self.dropped]
    }

    pub fn arguments(&self) -> Vec<u64> {
        let argument = |(_, item): &(u64, Item)| {
            if let Item::Enter(_, argument) = item {
                *argument
            } else {
                None
            }
        };
        self.items().filter_map(argument).collect()
    }

    /// Every item as text, with the last part of each name.
    pub fn story(&self) -> String {
        let name = |id| self.names[id].rsplit("::").next().unwrap();
        let words = self.items().map(|(_, item)| match item {
            Item::Enter(id, None) => format!("+{}", name(id)),
            Item::Enter(id, Some(argument)) => format!("+{}({argument})", name(id)),
            Item::Exit(id) => format!("-{}", name(id)),
            Item::Event(payload) => format!("'{}'", payload.escape_ascii()),
            Item::Unwound(frames) => format!("unwound:{frames}"),
            Item::Dropped(events) => format!("dropped:{events}"),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn block(&mut self) -> &mut Block {
        self.blocks.last_mut().unwrap()
    }

    fn push(&mut self, item: Item) {
        let tick = self.tick;
        self.block().items.push((tick, item));
    }

    fn extension(&mut self, extension: Extension) {
        match extension {
            Extension::BlockStart(start) => {
                self.overwritten = self.overwritten.saturating_add(start.overwritten_events);
                let (block, calls) = (self.block(), start.open_calls.unwrap_or_default());
                (block.incarnation, block.sequence) = (start.incarnation, start.sequence);
                (block.overwritten, block.gap) = (start.overwritten_events, start.gap_before);
                (block.is_tables, block.depth) = (start.tables, calls.depth());
                block.open = calls
                    .iter()
                    .map(|call| (call.id, call.start_tick, call.arguments.iter().next()))
                    .collect();
            }
            Extension::UserEvent { payload, .. } => self.push(Item::Event(payload.into())),
            Extension::Unwound { frames } => self.push(Item::Unwound(frames)),
            Extension::Dropped { events, .. } => {
                self.dropped = self.dropped.saturating_add(events);
                self.push(Item::Dropped(events));
            }
            Extension::LogStart { reason, .. } => self.reason = text(reason),
            Extension::FunctionName { id, name, .. } => {
                assert!(self.names.insert(id, text(name)).is_none())
            }
            Extension::ThreadName {
                incarnation, name, ..
            } => drop(self.thread_names.insert(incarnation, text(name))),
            Extension::LogEnd {
                overwritten_events,
                dropped_events,
                dropped_names,
            } => {
                self.overwritten = self.overwritten.saturating_add(overwritten_events);
                self.dropped = self.dropped.saturating_add(dropped_events);
                (self.dropped_names, self.has_end) = (dropped_names, true);
            }
            Extension::Trigger {
                start_tick,
                end_tick,
                cut_short,
                ..
            } => self.triggers.push((end_tick - start_tick, cut_short)),
            Extension::EventCost { .. } => {}
            Extension::MissedTriggers { count } => self.missed_triggers = count,
            Extension::Phase(_)
            | Extension::RecordFilter { .. }
            | Extension::Lost {
                kind: fdr_format::extension::SideKind::Phase,
                ..
            } => {}
            other => panic!("unexpected {other:?}"),
        }
    }
}

impl RecordVisitor<'_> for Log {
    fn visit(&mut self, _: u64, record: &Record) {
        match *record {
            Record::BufferExtents { size } => {
                assert!(size + 16 <= self.capacity);
                self.blocks.push(Block::default());
            }
            Record::NewBuffer { tid } => self.block().tid = tid,
            Record::Pid { pid } => self.block().pid = pid,
            Record::Wallclock(time) => {
                self.block().wallclock_microseconds =
                    time.seconds * 1_000_000 + u64::from(time.microseconds);
            }
            Record::NewCpu { tick, .. } => (self.tick, self.block().tick) = (tick, tick),
            Record::TscWrap { tick } => self.tick = tick,
            Record::Function(function) => {
                self.tick += u64::from(function.delta);
                self.push(if function.kind.is_entry() {
                    Item::Enter(function.id, None)
                } else {
                    Item::Exit(function.id)
                });
            }
            Record::CallArgument { value } => match self.block().items.last_mut() {
                Some((_, Item::Enter(_, argument))) => *argument = Some(value),
                other => panic!("an argument after {other:?}"),
            },
            Record::CustomEvent {
                time: EventTime::Delta(delta),
                payload,
            } => {
                self.tick += u64::try_from(delta).unwrap();
                match Extension::parse(payload) {
                    Some(extension) => self.extension(extension.unwrap()),
                    None => self.push(Item::Event(payload.into())),
                }
            }
            other => panic!("unexpected {other:?}"),
        }
    }
}
