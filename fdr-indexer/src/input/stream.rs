//! Copies piped or compressed input to a spool.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};

use fdr_input::Compression;

use super::bytes::Bytes;
use super::identify::{START_LEN, identify};
use super::spool::Spool;
use crate::diagnostics::{InputError, Warning, WarningKind};

const CHUNK_LEN: usize = 64 << 10;

/// How much a stream may yield before it is taken to be endless.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// What compressed input may yield beyond its highest ratio.
    pub allowance: u64,
    /// What any stream may yield.
    pub total: u64,
}

pub(super) const LIMITS: Limits = Limits {
    allowance: 256 << 20,
    total: 64 << 30,
};

/// The content of `input`, decompressed, and a warning if compressed data is damaged.
pub(super) fn spool(
    input: &mut dyn Read,
    limits: Limits,
) -> Result<(Bytes, Option<Warning>), InputError> {
    let mut magic = Vec::new();
    input.take(4).read_to_end(&mut magic)?;
    let compression = Compression::detect(&magic);
    let state = ReadState::default();
    let raw = CountingReader(magic.as_slice().chain(input), &state);
    let ratio = compression.map_or(1, Compression::highest_ratio);
    let mut content: Box<dyn Read> = match compression {
        Some(compression) => Box::new(compression.decoder(raw)?),
        None => Box::new(raw),
    };

    let mut chunk = Vec::with_capacity(START_LEN);
    let mut read = (&mut content)
        .take(START_LEN as u64)
        .read_to_end(&mut chunk);
    let identity = identify(&chunk);
    let mut spool = Spool::new();
    spool.write_all(&chunk)?;
    while identity.is_ok() && matches!(read, Ok(1..)) {
        chunk.clear();
        read = (&mut content)
            .take(CHUNK_LEN as u64)
            .read_to_end(&mut chunk);
        spool.write_all(&chunk)?;
        limits.check(state.consumed.get(), ratio, spool.len())?;
    }

    let Err(error) = read else {
        identity?;
        return Ok((spool.finish()?, None));
    };
    let is_corrupt = !state.failed.get() && error.kind() != ErrorKind::Unsupported;
    let Some(compression) = compression.filter(|_| is_corrupt) else {
        return Err(error.into());
    };
    let format = compression.name();
    if identity.is_err() {
        return Err(InputError::Compression {
            format,
            offset: state.consumed.get(),
            cause: error.to_string(),
        });
    }
    let (kind, message) = if error.kind() == ErrorKind::UnexpectedEof {
        let message = format!("the {format} data is cut short; reading the log up to here");
        (WarningKind::Truncated, message)
    } else {
        let message = format!(
            "the {format} data is corrupt ({error}); reading the log up to here, though some of it may be wrong"
        );
        (WarningKind::DamagedBlock, message)
    };
    let warning = Warning::new(kind, Some(spool.len()), message);
    Ok((spool.finish()?, Some(warning)))
}

impl Limits {
    fn check(self, consumed: u64, ratio: u64, yielded: u64) -> Result<(), InputError> {
        if yielded > self.total {
            return Err(InputError::TooLong { limit: self.total });
        }
        if yielded.saturating_sub(self.allowance) > consumed.saturating_mul(ratio) {
            return Err(InputError::ExpandsTooFar {
                offset: consumed,
                allowance: self.allowance,
                ratio,
            });
        }
        Ok(())
    }
}

/// What has happened to the input beneath a decompressor.
#[derive(Default)]
struct ReadState {
    consumed: Cell<u64>,
    /// The last read failed, so an error is not the data's fault.
    failed: Cell<bool>,
}

struct CountingReader<'a, R>(R, &'a ReadState);

impl<R: Read> Read for CountingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, state) = self;
        let result = input.read(buffer);
        state.failed.set(result.is_err());
        let len = result?;
        state.consumed.update(|consumed| consumed + len as u64);
        Ok(len)
    }
}
