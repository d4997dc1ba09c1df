//! Where a result goes: standard output, a device, or a file that appears whole or not at all.

mod form;
mod staged;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use fdr_report::input::is_dash;
use same_file::Handle;

use crate::guard::Guard;
use crate::progress;
pub use form::{Form, FormFlag};
use staged::Staged;

const BUFFER_BYTES: usize = 64 * 1024;

/// The flag `-o`.
#[derive(Args)]
pub struct OutputFlags {
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputFlags {
    /// As if `-o path` were given.
    pub fn to(path: &Path) -> Self {
        Self {
            output: Some(path.into()),
        }
    }

    /// Standard output, for a command that has no `-o`.
    #[cfg(target_os = "linux")]
    pub fn standard(guard: &Guard) -> Result<Output> {
        Self { output: None }.open(guard, [])
    }

    /// The file that is named, if any.
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| !is_dash(path))
    }

    /// [`Self::open`] for `record`, which watches no log and passes signals on.
    #[cfg(target_os = "linux")]
    pub fn open_unguarded<'a>(&self, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Output> {
        self.open(&Guard::default(), inputs)
    }

    /// Opens the destination, unless it is one of `inputs`.
    pub fn open<'a>(
        &self,
        guard: &Guard,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Output> {
        let path = self.path();
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let existing = path.map_or_else(|| regular(Handle::stdout().ok()?), identify);
        for input in inputs {
            if existing.is_some() && existing == identify(input) {
                bail!(
                    "{name} is the input {}; choose another output with -o",
                    input.display()
                );
            }
        }
        let opened = match path {
            // Replacing what /dev/stdout leads to would undo the shell's `>>`.
            Some(path) if existing.is_none() || existing != Handle::stdout().ok() => {
                create(path, guard)
            }
            _ => standard_output().map(|file| (file, None)),
        };
        let (file, staged) = opened.with_context(|| format!("cannot write {name}"))?;
        Ok(Output {
            name,
            file,
            staged,
            guard: guard.clone(),
        })
    }
}

/// An open destination.
pub struct Output {
    name: String,
    file: File,
    staged: Option<Staged>,
    guard: Guard,
}

impl Output {
    /// Refuses a terminal, which the binary format `format` would garble.
    pub fn binary(self, format: &str) -> Result<Self> {
        if self.is_terminal() {
            bail!(
                "{format} is a binary format and {} is a terminal; \
                 name a file with -o, or choose a text format with -f",
                self.name
            );
        }
        Ok(self)
    }

    /// Whether a person is looking.
    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Puts the file in its place now, for a result that is of use before it is whole.
    #[cfg(target_os = "linux")]
    pub fn into_file(self) -> Result<File> {
        widen_pipe(&self.file);
        let published = self
            .staged
            .map_or(Ok(()), |staged| staged.publish(&self.file, &self.guard));
        published.with_context(|| format!("cannot write {}", self.name))?;
        Ok(self.file)
    }

    /// Writes `report` as JSON.
    pub fn write_json(self, report: &impl serde::Serialize) -> Result<()> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, report)?;
            Ok(writeln!(out)?)
        })
    }

    /// Lets `produce` write the result. A file appears only if that succeeds.
    pub fn write<T>(self, produce: impl FnOnce(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        // A pipe's other end may write to the terminal too.
        if self.staged.is_none() {
            progress::stop();
            self.guard.output.hold().outcome =
                Some(format!("what went to {} is incomplete", self.name));
        }
        widen_pipe(&self.file);
        let sink = Sink {
            file: &self.file,
            is_staged: self.staged.is_some(),
            failure: None,
            guard: &self.guard,
        };
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, sink);
        let result = produce(&mut writer).and_then(|value| Ok(writer.flush().map(|()| value)?));
        let cannot_write = || format!("cannot write {}", self.name);
        let failure = writer.into_parts().0.failure;
        self.guard.logs.check()?;
        match failure {
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            Some(error) => Err(error).with_context(cannot_write),
            None => {
                let value = result?;
                match self.staged {
                    Some(staged) => staged
                        .publish(&self.file, &self.guard)
                        .with_context(cannot_write)?,
                    None => self.guard.output.hold().outcome = None,
                }
                Ok(value)
            }
        }
    }
}

/// What a command writes its result into.
pub type Writer<'a> = BufWriter<Sink<'a>>;

/// Keeps the error of a failed write, which the layers above may wrap beyond recognition.
pub struct Sink<'a> {
    file: &'a File,
    is_staged: bool,
    failure: Option<io::Error>,
    guard: &'a Guard,
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // What has gone down a pipe cannot be taken back.
        if !self.is_staged {
            self.guard.logs.check().map_err(io::Error::other)?;
        }
        match self.file.write_all(bytes) {
            Ok(()) => Ok(bytes.len()),
            Err(error) => Err(self.failure.insert(error).kind().into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The reader of the output has seen enough.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the output was closed")
    }
}

impl std::error::Error for ClosedPipe {}

/// The regular file behind an input's or an output's name, whatever links lead to it.
fn identify(path: &Path) -> Option<Handle> {
    if is_dash(path) {
        return regular(Handle::stdin().ok()?);
    }
    // Asked first, because opening a FIFO would wait for its other end.
    path.is_file().then(|| Handle::from_path(path).ok())?
}

fn regular(handle: Handle) -> Option<Handle> {
    let is_file = handle.as_file().metadata().ok()?.is_file();
    is_file.then_some(handle)
}

fn create(path: &Path, guard: &Guard) -> io::Result<(File, Option<Staged>)> {
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    #[cfg(target_os = "linux")]
    fdr_ring::snapshot::refuse_ring_file(path)?;
    let (file, staged) = Staged::create(path, guard)?;
    Ok((file, Some(staged)))
}

/// Standard output as a plain file: `Stdout` searches all that it writes for line ends.
fn standard_output() -> io::Result<File> {
    Handle::stdout()?.as_file().try_clone()
}

/// A larger pipe wakes its two ends less often. Failure means that this is no pipe.
fn widen_pipe(_file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_file, 1 << 20);
}
