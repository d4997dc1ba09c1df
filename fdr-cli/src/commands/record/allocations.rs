//! The flags of `fdr record` that sample allocations.

use clap::Args;
use fdr_indexer::{Log, SampleKind, Warning, WarningKind};
use fdr_ring::Settings;

#[derive(Args)]
pub struct AllocationFlags {
    /// Sample allocations, once in 512K bytes; --alloc=64K sets that, and --alloc=all takes every one
    #[arg(long, value_name = "BYTES|all", value_parser = parse_rate, require_equals = true)]
    alloc: Option<Option<u64>>,

    /// Sample only the allocations of this class, which the program sets. Repeat it for several
    #[arg(long, value_name = "NAME", value_parser = parse_class, requires = "alloc")]
    alloc_class: Vec<String>,
}

fn parse_rate(text: &str) -> Result<u64, &'static str> {
    match (text, super::parse_bytes(text)) {
        ("all", _) => Ok(1),
        (_, Ok(bytes @ 1..)) => Ok(bytes),
        _ => Err("give the mean bytes between samples, as in 64K, or `all` for every allocation"),
    }
}

fn parse_class(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains(char::is_control) {
        return Err("give the name of a class, without control characters");
    }
    Ok(text.into())
}

impl AllocationFlags {
    pub fn apply(&self, settings: &mut Settings) {
        settings.allocation_bytes = self.rate();
        settings.allocation_classes = self.alloc_class.clone();
    }

    /// The mean bytes between samples.
    pub fn rate(&self) -> Option<u64> {
        self.alloc
            .map(|bytes| bytes.unwrap_or(Settings::DEFAULT_ALLOCATION_BYTES))
    }

    /// Why the log has no allocations, though they were asked for.
    pub fn shortcoming(&self, log: &Log) -> Option<Warning> {
        let rate = self.rate().filter(|_| !has_allocations(log))?;
        let why = match () {
            () if !self.alloc_class.is_empty() => {
                "it may have no class of that name; try without --alloc-class"
            }
            () if rate > 1 => "it may have allocated too little; try --alloc=all",
            () => "it made none, switched sampling off, or has an allocator of its own",
        };
        let message = format!("no allocation was sampled: {why}");
        Some(Warning::new(WarningKind::NothingRecorded, None, message))
    }
}

pub fn has_allocations(log: &Log) -> bool {
    log.samples()
        .any(|sample| sample.kind == SampleKind::Allocation)
}
