//! `fdr extract`: a binary's instrumentation map, as YAML.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use fdr_symbols::InstrumentationMap;

use crate::guard::Guard;
use crate::input::DemangleFlags;
use crate::output::OutputFlags;

/// The flags of `fdr extract`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr extract app --symbolize -o app.yaml")]
pub struct Extract {
    /// A binary or object file built with -fxray-instrument, or a YAML map; plain, gzip or zstd
    binary: PathBuf,

    #[command(flatten)]
    output: OutputFlags,

    /// Name the functions, so that the map can stand in for the binary
    #[arg(short, long)]
    symbolize: bool,

    #[command(flatten)]
    demangle: DemangleFlags,
}

impl Extract {
    pub fn run(&self, guard: &Guard) -> Result<()> {
        let output = self.output.open(guard, [self.binary.as_path()])?;
        let map = InstrumentationMap::load_allowing_object_file(&self.binary)
            .with_context(|| self.binary.display().to_string())?;
        let mut names = self.symbolize.then(|| map.symbols());
        if let Some(names) = &mut names {
            names.set_demangle(!self.demangle.keeps_mangled());
        }
        output.write(|out| Ok(fdr_export::write_map(map.sleds(), names.as_ref(), out)?))
    }
}
