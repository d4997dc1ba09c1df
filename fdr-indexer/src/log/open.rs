//! Opens a log: runs the layers from the input up to the threads.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use fdr_format::Header;

use super::Log;
use super::tick_rate::read_clock;
use crate::blocks::{Provenance, Store, find_blocks};
use crate::diagnostics::{Error, Notes, Progress};
use crate::input::{InputError, Source, Watch};
use crate::tables::{Schedule, Tables};
use crate::threads::{Side, into_threads};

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
            warnings,
        } = source.map_err(|cause| Error::Input {
            name: name.to_owned(),
            cause,
        })?;
        let notes = Arc::new(Notes::default());
        warnings.into_iter().for_each(|warning| notes.add(warning));
        let store = |bytes, header, provenance| {
            Arc::new(Store {
                name: name.into(),
                bytes,
                header,
                provenance,
                notes,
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
        let (mut listed, holes) = find_blocks(&store);
        for (segment, origin) in listed.iter_mut().zip(origins) {
            (segment.block.offset, segment.block.bytes) = (origin.offset, origin.bytes);
            segment.source_records = Some(origin.records);
        }
        let mut tables = Tables::read(&listed);
        if let Some(symbols) = symbols {
            tables.symbols = symbols;
        }
        let mut threads = into_threads(&listed, &holes);
        let off = Schedule::of(&tables.off).map(Arc::new);
        for thread in &mut threads {
            thread.off.clone_from(&off);
            thread.name = tables.thread_names.get(&thread.key()).cloned();
        }
        let clock = read_clock(&header, &listed, &store.notes);
        let mut log = Self {
            store,
            original,
            format,
            header,
            side: Side::new(&listed),
            listed,
            threads: Vec::new(),
            tables,
            clock,
        };
        log.set_threads(threads);
        Ok(log)
    }
}
