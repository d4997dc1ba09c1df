//! The names of the functions in stacks, each interned when it is first used.

use super::packet::{Table, intern, intern_text};
use crate::protobuf::Fields;
use crate::timeline::{Stacks, Timeline};

/// All frames share one mapping, since their names are already known.
pub(super) const MAPPING: u64 = 1;

pub(super) struct Names {
    /// Each function's name, and a bit for each [`Table`] that has it already.
    names: Vec<(String, u32)>,
    /// How many event names the calls have taken.
    labels: u64,
}

impl Names {
    pub(super) fn of(stacks: &Stacks<'_>, timeline: &Timeline<'_>) -> Self {
        Self {
            names: stacks.names().map(|name| (name, 0)).collect(),
            labels: timeline.labels().len() as u64,
        }
    }

    /// The id of a function in `table`, where it is added on first use.
    pub(super) fn id_in(&mut self, table: Table, function: u32, out: &mut Vec<u8>) -> u64 {
        let (name, tables) = &mut self.names[function as usize];
        let id = match table {
            Table::EventNames => self.labels + u64::from(function) + 1,
            _ => u64::from(function) + 1,
        };
        let bit = 1 << table as u32;
        if *tables & bit == 0 {
            *tables |= bit;
            if let Table::Frames = table {
                intern_text(out, Table::FunctionNames, id, name);
                intern(out, table, id, |frame| {
                    frame.integer(2, id).integer(3, MAPPING).integer(4, id);
                });
            } else {
                intern_text(out, table, id, name);
            }
        }
        id
    }
}
