//! Checks the order of the records in each block.

use crate::record::{Record, RecordKind};
use crate::visitor::RecordVisitor;

/// A record in a place where it does not belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "the messages describe the variants and their fields"
)]
pub enum OrderFault {
    #[error("the record at byte {offset} is a {found:?}, where the preamble needs a {expected:?}")]
    BrokenPreamble {
        offset: u64,
        expected: RecordKind,
        found: RecordKind,
    },
    #[error("the {found:?} at byte {offset} cannot follow a {previous:?}")]
    OutOfPlace {
        offset: u64,
        previous: RecordKind,
        found: RecordKind,
    },
    #[error("the CallArgument at byte {offset} follows no entry")]
    StrayArgument { offset: u64 },
    #[error("the block at byte {offset} ends before its {expected:?}")]
    UnfinishedPreamble { offset: u64, expected: RecordKind },
}

#[derive(Clone, Copy, Debug)]
enum State {
    /// This many records of the preamble have been seen.
    Preamble(usize),
    Body {
        previous: RecordKind,
        takes_argument: bool,
    },
    /// After a fault, which would cause more until the next block.
    Lost,
}

/// A visitor that finds the first misplaced record of each block.
#[derive(Clone, Debug)]
pub struct BlockVerifier {
    preamble: &'static [RecordKind],
    state: State,
    block_offset: u64,
    faults: Vec<OrderFault>,
}

impl BlockVerifier {
    /// A verifier for logs of this FDR version.
    pub fn new(version: u16) -> Self {
        Self {
            preamble: RecordKind::preamble(version),
            state: State::Preamble(0),
            block_offset: 0,
            faults: Vec::new(),
        }
    }

    /// Ends the last block, and returns the faults in file order.
    pub fn finish(mut self) -> Vec<OrderFault> {
        self.end_block();
        self.faults
    }

    fn end_block(&mut self) {
        if let State::Preamble(seen @ 1..) = self.state {
            let (offset, expected) = (self.block_offset, self.preamble[seen]);
            self.faults
                .push(OrderFault::UnfinishedPreamble { offset, expected });
        }
        self.state = State::Preamble(0);
    }

    fn step(&self, offset: u64, record: &Record<'_>) -> Result<State, OrderFault> {
        use RecordKind::{BufferExtents, CallArgument, EndOfBuffer, NewBuffer, Pid, Wallclock};
        let found = record.kind();
        let body = |takes_argument| {
            Ok(State::Body {
                previous: found,
                takes_argument,
            })
        };
        match self.state {
            State::Lost => Ok(State::Lost),
            // A buffer that was never used is no block.
            State::Preamble(0) if *record == (Record::BufferExtents { size: 0 }) => {
                Ok(State::Preamble(0))
            }
            State::Preamble(seen) if found != self.preamble[seen] => {
                Err(OrderFault::BrokenPreamble {
                    offset,
                    expected: self.preamble[seen],
                    found,
                })
            }
            State::Preamble(seen) if seen + 1 < self.preamble.len() => {
                Ok(State::Preamble(seen + 1))
            }
            State::Preamble(_) => body(false),
            State::Body { previous, .. }
                if previous == EndOfBuffer
                    || matches!(found, BufferExtents | NewBuffer | Wallclock | Pid) =>
            {
                Err(OrderFault::OutOfPlace {
                    offset,
                    previous,
                    found,
                })
            }
            State::Body {
                takes_argument: false,
                ..
            } if found == CallArgument => Err(OrderFault::StrayArgument { offset }),
            State::Body { .. } => match record {
                Record::Function(function) => body(function.kind.is_entry()),
                _ => body(found == CallArgument),
            },
        }
    }
}

impl<'a> RecordVisitor<'a> for BlockVerifier {
    fn visit(&mut self, offset: u64, record: &Record<'a>) {
        if record.kind() == self.preamble[0] {
            self.end_block();
            self.block_offset = offset;
        }
        self.state = self.step(offset, record).unwrap_or_else(|fault| {
            self.faults.push(fault);
            State::Lost
        });
    }
}
