//! `fdr top`: a running program's busiest and slowest functions.

use std::cmp::Reverse;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use fdr_analysis::account::{Options, account};
use fdr_indexer::{Filter, Log, LogSet, Thread};
use fdr_report::table::Column::{Left, Right};
use fdr_report::table::Table;
use fdr_report::text;
use fdr_supervisor::Remote;
use fdr_units::parse_duration;

use crate::commands::shared::remote::reach;
use crate::guard::Guard;
use crate::output::OutputFlags;

/// The flags of `fdr top`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr top 4711 --interval 2s")]
pub struct Top {
    /// A recorded process, or its `fdr record`
    pid: u32,

    /// The time between two looks, and the most that each covers
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "1s")]
    interval: Duration,

    /// End after this many looks [default: when the process ends]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,

    /// The functions in each table
    #[arg(long, value_name = "N", default_value_t = 8)]
    top: usize,
}

impl Top {
    pub fn run(&self, guard: &Guard) -> Result<()> {
        let mut remote = reach(self.pid)?;
        for look in 0..self.count.unwrap_or(u64::MAX) {
            if look > 0 {
                std::thread::sleep(self.interval);
                // The program may have ended, or started another recording.
                let Ok(found) = Remote::find(self.pid) else {
                    break;
                };
                remote = found;
            }
            let output = OutputFlags::standard(guard)?;
            let mut screen = Vec::from(match look {
                _ if output.is_terminal() => "\x1b[H\x1b[2J",
                0 => "",
                _ => "\n",
            });
            self.draw(&remote, &mut screen)?;
            output.write(|out| Ok(out.write_all(&screen)?))?;
        }
        Ok(())
    }

    fn draw(&self, remote: &Remote, out: &mut impl Write) -> Result<()> {
        let (mut bytes, now) = (Vec::new(), remote.now());
        remote.snapshot_to("for fdr top", &mut bytes)?;
        let log = Log::from_bytes(&format!("process {}", self.pid), bytes)?;
        let clock = *log.clock();
        let since_start =
            |tick| Duration::from_nanos(clock.since_start(tick).try_into().unwrap_or(0));
        // Before the first record of a thread that has wrapped, the ring has only the other threads' calls.
        let wrapped = log
            .threads()
            .iter()
            .filter(|thread| thread.overwritten_events() > 0);
        let whole_from = since_start(
            wrapped
                .filter_map(|thread| Some(thread.events().next()?.tick))
                .max()
                .unwrap_or(0),
        );
        let last = log
            .threads()
            .iter()
            .map(Thread::last_tick)
            .fold(now, u64::max);
        let from = whole_from.max(since_start(last).saturating_sub(self.interval));
        let span = since_start(last).saturating_sub(from).as_nanos() as u64;
        let mut filter = Filter::default();
        filter.from = Some(from);
        let logs = LogSet::from(log.cut(&filter)?);
        let rows = account(&logs, &Options::default())?;
        let mut rows: Vec<_> = rows
            .iter()
            .filter_map(|row| Some((row, row.statistics?)))
            .collect();

        let calls = text::counted(
            rows.iter().map(|(_, statistics)| statistics.count).sum(),
            "call",
        );
        let state = if remote.is_paused() { "; paused" } else { "" };
        writeln!(
            out,
            "process {}: {calls} recorded in the last {}{state}",
            self.pid,
            text::duration(span)
        )?;
        let time = |ticks: u128| text::total_duration(clock.total_nanoseconds(ticks));
        for title in ["busiest", "slowest"] {
            rows.sort_by_key(|(row, statistics)| {
                Reverse(if title == "busiest" {
                    row.self_ticks
                } else {
                    statistics.max.into()
                })
            });
            let mut table = Table::new([
                Right("calls"),
                Right("self"),
                Right("median"),
                Right("p99"),
                Right("max"),
                Left(title),
            ]);
            for (row, statistics) in rows.iter().take(self.top) {
                table.push([
                    text::count(statistics.count),
                    time(row.self_ticks),
                    time(statistics.median.into()),
                    time(statistics.p99.into()),
                    time(statistics.max.into()),
                    logs.symbols().name(row.function).into(),
                ]);
            }
            if !rows.is_empty() {
                writeln!(out)?;
                table.write(out)?;
            }
        }
        Ok(())
    }
}
