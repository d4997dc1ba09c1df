//! The file's records as they are, for tools that show or check the format itself.

use std::ops::Range;

use fdr_format::{BasicRecord, Header, Record};

use super::Log;
use crate::blocks::{Region, Scanner};
use crate::input::SourceFormat;

/// A record in a file, or bytes that are none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RawRecord<'a> {
    /// A record of an FDR log.
    Fdr(Record<'a>),
    /// A record of a basic-mode log.
    Basic(BasicRecord),
    /// This many damaged bytes.
    Skipped(u64),
}

impl Log {
    /// Every record of the file with its offset, in file order, whatever [`Self::cut`] selected.
    ///
    /// A YAML log gives the FDR records that it is read as. This adds no warnings; [`Self::index`] does.
    pub fn records(&self) -> impl Iterator<Item = (u64, RawRecord<'_>)> {
        let basic = self
            .original
            .as_deref()
            .filter(|_| self.format() == SourceFormat::Basic);
        let version = self.header().version;
        let basic_records = basic.into_iter().flat_map(move |bytes| {
            (Header::SIZE..bytes.len())
                .step_by(BasicRecord::SIZE)
                .map(move |at| {
                    let skipped =
                        RawRecord::Skipped((bytes.len() - at).min(BasicRecord::SIZE) as u64);
                    (
                        at as u64,
                        BasicRecord::parse(&bytes[at..], at as u64, version)
                            .map_or(skipped, RawRecord::Basic),
                    )
                })
        });
        let regions = basic
            .is_none()
            .then(|| Scanner::new(&self.store.bytes, &self.store.header));
        basic_records.chain(
            regions
                .into_iter()
                .flatten()
                .flat_map(|region| self.records_in(region)),
        )
    }

    fn records_in(&self, region: Region) -> impl Iterator<Item = (u64, RawRecord<'_>)> {
        let (Range { start: mut at, end }, is_parsed) = match region {
            Region::Block { range, .. }
            | Region::UnusedBuffer(range)
            | Region::CutPreamble(range) => (range, true),
            Region::Stray(range) => (range, false),
            Region::Padding(_) => (0..0, false),
        };
        std::iter::from_fn(move || {
            let (offset, rest) = (
                at as u64,
                self.store
                    .bytes
                    .get(at..end)
                    .filter(|rest| !rest.is_empty())?,
            );
            let record = Record::parse(rest, offset, self.store.header.version)
                .ok()
                .filter(|_| is_parsed);
            at = record
                .filter(|&record| record != Record::EndOfBuffer)
                .map_or(end, |record| at + record.size());
            Some((
                offset,
                record.map_or(RawRecord::Skipped(rest.len() as u64), RawRecord::Fdr),
            ))
        })
    }
}
