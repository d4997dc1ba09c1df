//! The flags that narrow a log.

use std::time::Duration;

use clap::Args;
use fdr_report::input::Cut;
use fdr_units::parse_duration;

/// The flags that narrow a log.
#[derive(Args)]
#[command(next_help_heading = "Part of the log")]
pub struct CutFlags {
    /// Keep only this thread; repeat it, or give a list, for several
    #[arg(long = "thread", value_name = "TID", value_delimiter = ',')]
    threads: Vec<u32>,

    /// Begin this long after the log's start, as in 120ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,

    /// End this long after the log's start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,

    /// Keep only this function's calls, with all calls and samples inside them; repeat it for several
    #[arg(long = "function", value_name = "FUNCTION")]
    functions: Vec<String>,

    /// Drop shorter calls; their time becomes their callers' self time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_duration: Option<Duration>,
}

impl CutFlags {
    /// What these flags say.
    pub fn cut(&self) -> Cut {
        Cut {
            threads: self.threads.clone(),
            from: self.from,
            to: self.to,
            functions: self.functions.clone(),
            min_duration: self.min_duration,
        }
    }
}
