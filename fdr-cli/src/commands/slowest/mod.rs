//! `fdr slowest`: the slowest calls, and a histogram of all of them.

mod report;

use anyhow::Result;
use clap::Args;
use fdr_analysis::TimedCall;
use fdr_analysis::off_cpu::Schedule;
use fdr_indexer::Archive;

use crate::commands::shared::call_list::{ListedCall, ListedSplit};
use crate::diagnostics::Diagnostics;
use crate::input::{CallsFlags, Naming, TargetFlags, find_target};
use crate::output::{Form, FormFlag, OutputFlags};
use report::{Bucket, Report};

/// The flags of `fdr slowest`.
#[derive(Args)]
#[command(override_usage = "fdr slowest [OPTIONS] <LOG>... [FUNCTION]")]
#[command(
    after_help = "LOG may be a folder. FUNCTION is a name or an id; without it, all calls count.\n\n\
                        Example:\n  fdr slowest app.xray handle_request -n 5"
)]
pub struct Slowest {
    #[command(flatten)]
    target: TargetFlags,

    /// List this many calls
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    top: usize,

    /// List the polls of spans, not their lifetimes
    #[arg(long)]
    polls: bool,

    #[command(flatten)]
    form: FormFlag,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

impl Slowest {
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let (paths, query) = self.target.split();
        let files = self.calls.find(paths, diagnostics)?;
        let output = self.output.open(self.calls.inputs(&files.paths))?;
        let archive = self
            .calls
            .open_archive(&files, Naming::default(), diagnostics)?;
        let logs = archive.outline();
        let function = query.map(|query| find_target(logs, query)).transpose()?;
        let found = fdr_analysis::slowest_in_archive(&archive, function, self.top, !self.polls)?;
        let calls = list_with_splits(&archive, &found.calls)?;
        diagnostics.warn_of(logs);

        let buckets = found.histogram.iter().map(|bucket| Bucket {
            from_ns: bucket.from_ns,
            to_ns: bucket.to_ns,
            count: bucket.count,
        });
        let off = logs.switched_off();
        let report = Report {
            partial: function.map_or(off.any(), |id| off.contains(id)),
            function: function.map(|id| logs.symbols().name(id).into_owned()),
            complete: found.histogram.iter().map(|bucket| bucket.count).sum(),
            incomplete: found.incomplete,
            calls,
            histogram: buckets.collect(),
            warnings: diagnostics,
        };
        match self.form.format {
            Form::Table => output.write(|out| Ok(report.write_table(files.is_archive, out)?)),
            Form::Json => output.write_json(&report),
        }
    }
}

fn list_with_splits(archive: &Archive<'_>, calls: &[TimedCall]) -> Result<Vec<ListedCall>> {
    let logs = archive.outline();
    let mut listed = ListedCall::all(logs, calls);
    archive.read(|wave| -> Result<()> {
        for (index, log) in wave {
            let is_listed = calls.iter().any(|call| call.log == *index);
            let Some(Some(schedule)) =
                is_listed.then(|| Schedule::in_common_ticks(logs, *index, log))
            else {
                continue;
            };
            for (call, listed) in calls
                .iter()
                .zip(&mut listed)
                .filter(|(call, _)| call.log == *index)
            {
                listed.off_cpu = schedule
                    .split_call(call)
                    .map(|split| ListedSplit::mean(&split, logs.clock()));
            }
        }
        Ok(())
    })?;
    Ok(listed)
}
