//! Opens a log: runs the layers from the input up to the threads.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use fdr_format::Header;

use super::Log;
use super::tick_rate::read_clock;
use crate::blocks::{BlockStore, Provenance, find_blocks};
use crate::diagnostics::{Error, InputError, Progress, WarningSet};
use crate::input::{Source, Watch};
use crate::tables::{OffIndex, Tables};
use crate::threads::{SideRecords, into_threads};

impl Log {
    /// Opens an FDR, basic-mode or YAML log, plain or compressed with gzip or zstd.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut watch = Watch::default();
        let log = Self::new(&path.to_string_lossy(), Source::open(path, &mut watch));
        watch.check()?;
        log
    }

    /// Reads a log from a stream, into a temporary file if it is large. Errors call it `name`.
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Self, Error> {
        Self::new(name, Source::from_reader(reader))
    }

    /// Reads a log that is in memory. Errors call it `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::new(name, Source::from_bytes(bytes))
    }

    fn new(name: &str, source: Result<Source, InputError>) -> Result<Self, Error> {
        let Source {
            bytes,
            format,
            header,
            transcoded,
            warnings: input_warnings,
        } = source.map_err(|cause| Error::Input {
            name: name.to_owned(),
            cause,
        })?;
        let warnings = Arc::new(WarningSet::default());
        input_warnings
            .into_iter()
            .for_each(|warning| warnings.add(warning));
        let store = |bytes, header, provenance| {
            Arc::new(BlockStore {
                name: name.into(),
                bytes,
                header,
                provenance,
                warnings,
                progress: Progress::default(),
            })
        };

        let (store, original, origins, symbols) = match transcoded {
            None => (
                store(bytes, header, Provenance::File),
                None,
                Vec::new(),
                None,
            ),
            Some(made) => {
                let store = store(
                    made.bytes,
                    Header::fdr(5, header.ticks_per_second, 0),
                    Provenance::Transcoded,
                );
                (
                    store,
                    Some(Arc::new(bytes)),
                    made.origins,
                    Some(made.symbols),
                )
            }
        };
        let (mut file_blocks, holes) = find_blocks(&store);
        for (block, origin) in file_blocks.iter_mut().zip(origins) {
            (block.info.offset, block.info.bytes) = (origin.offset, origin.bytes);
            block.source_records = Some(origin.records);
        }
        let mut tables = Tables::read(&file_blocks);
        if let Some(symbols) = symbols {
            tables.symbols = symbols;
        }
        let mut threads = into_threads(&file_blocks, &holes);
        let off = OffIndex::of(&tables.off).map(Arc::new);
        for thread in &mut threads {
            thread.off.clone_from(&off);
            thread.name = tables.thread_names.get(&thread.key()).cloned();
        }
        let clock = read_clock(&header, &file_blocks, &store.warnings);
        let mut log = Self {
            store,
            original,
            format,
            header,
            side: SideRecords::new(&file_blocks),
            file_blocks,
            threads: Vec::new(),
            tables,
            clock,
        };
        log.set_threads(threads);
        Ok(log)
    }
}
