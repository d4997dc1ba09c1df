//! The hops from slow calls to their root cause, as JSON or as a table.

use std::io;

use fdr_analysis::critical_path::{
    Activity, Basis, Blocking, CriticalPath, Function, Link, RootCause, Site, Track,
};
use fdr_indexer::LogSet;
use serde::Serialize;

use super::root_cause::{self, Teller};
use super::sink::TextSink;
use crate::json::rounded;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::text::duration;

/// Three fields of the JSON.
#[derive(Serialize)]
pub struct PathReport {
    critical_path: Vec<ListedHop>,
    root_cause: Option<ListedCause>,
    other_causes: Vec<ListedCause>,
    #[serde(skip)]
    is_held_up: bool,
}

/// Where a thread stood, and for how long.
#[derive(Clone, Serialize)]
struct ListedHop {
    pid: u32,
    tid: u32,
    thread_name: Option<String>,
    function: Option<String>,
    path: Vec<String>,
    call: Option<String>,
    target: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    ns: u64,
    activity: &'static str,
    /// The thread, the function, the call and the place, for the table.
    #[serde(skip)]
    cells: [String; 4],
}

#[derive(Serialize)]
struct ListedCause {
    #[serde(flatten)]
    place: ListedHop,
    extra_ns: u64,
    count: serde_json::Number,
    threads: usize,
    convoy: bool,
    basis: &'static str,
}

fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Running => "running",
        Activity::PageFaults => "page_faults",
        Activity::Preempted => "preempted",
        Activity::Throttled => "throttled",
        Activity::Scheduling => "scheduling",
        Activity::Blocked => "blocked",
        Activity::TimedOut => "timed_out",
        Activity::NotStarted => "not_started",
        Activity::Cycle => "cycle",
        _ => "lost",
    }
}

fn link_name(link: Link) -> &'static str {
    match link {
        Link::Held => "waiting_for_lock",
        Link::Queued => "queued",
        Link::Preempted => "preempted",
        _ => "waiting_for_thread",
    }
}

impl ListedHop {
    fn new(
        logs: &LogSet,
        track: &Track,
        (site, shown): (&Site, &[Function]),
        wait: Option<&Blocking>,
        ticks: u64,
        activity: &'static str,
    ) -> Self {
        let last = &site.path[site.path.len().saturating_sub(1)..];
        Self {
            pid: track.pid,
            tid: track.tid,
            thread_name: track.name(logs.logs()).map(Into::into),
            function: site.path.last().map(|it| it.full.to_string()),
            path: site.path.iter().map(|it| it.full.to_string()).collect(),
            call: wait.map(|it| it.call.to_string()),
            target: wait
                .map(|it| it.target.to_string())
                .filter(|it| !it.is_empty()),
            file: site.line.as_ref().map(|it| it.file.to_string()),
            line: site.line.as_ref().map(|it| it.number),
            ns: logs.clock().nanoseconds(ticks),
            activity,
            cells: [
                root_cause::thread(logs, track),
                root_cause::functions(if shown.is_empty() { last } else { shown }),
                wait.map(root_cause::blocking).unwrap_or_default(),
                root_cause::place(site).unwrap_or_default(),
            ],
        }
    }
}

impl PathReport {
    pub fn new(logs: &LogSet, function: u32, path: &CriticalPath, top: usize) -> Self {
        let teller = Teller::new(logs, function);
        let listed = |cause: &RootCause| {
            let shown = teller.shown(cause);
            let site = (&cause.site, &shown[shown.len().saturating_sub(3)..]);
            let activity = activity_name(cause.activity);
            ListedCause {
                place: ListedHop::new(
                    logs,
                    &cause.track,
                    site,
                    cause.wait.as_ref(),
                    cause.ticks,
                    activity,
                ),
                extra_ns: logs.clock().nanoseconds(cause.extra_ticks),
                count: rounded(cause.count),
                threads: cause.tracks,
                convoy: cause.is_convoy,
                basis: match cause.basis {
                    Basis::Recorded => "recorded",
                    Basis::Sampled => "samples",
                    _ => "wake_up",
                },
            }
        };
        let root = path.root_cause();
        let hops = root.into_iter().flat_map(|root| &root.hops).map(|hop| {
            let (site, link) = ((&hop.site, &[][..]), link_name(hop.link));
            ListedHop::new(logs, &hop.track, site, hop.wait.as_ref(), hop.ticks, link)
        });
        let others = path.causes.iter().filter(|it| Some(*it) != root);
        let root_cause = root.map(listed);
        Self {
            critical_path: hops
                .chain(root_cause.as_ref().map(|it| it.place.clone()))
                .collect(),
            root_cause,
            other_causes: others.take(top.saturating_sub(1)).map(listed).collect(),
            is_held_up: path.is_held_up,
        }
    }

    pub fn is_held_up(&self) -> bool {
        self.is_held_up
    }

    /// Writes nothing if the time went to the calls' own code, which the table of paths shows.
    pub fn write_text(&self, out: &mut impl TextSink) -> io::Result<()> {
        if !self.is_held_up {
            return Ok(());
        }
        let mut table = Table::new([
            Left("hop"),
            Right("time"),
            Left("thread"),
            Left("state"),
            Left("function"),
            Left("libc call"),
            Left("at"),
        ]);
        let hops = (1..)
            .zip(&self.critical_path)
            .map(|(number, hop): (u32, _)| (number.to_string(), hop));
        let others = self
            .other_causes
            .iter()
            .map(|it| ("also".into(), &it.place));
        for (label, hop) in hops.chain(others) {
            let [thread, function, call, place] = hop.cells.clone();
            let state = hop.activity.replace('_', " ");
            table.push([
                label,
                duration(hop.ns),
                thread,
                state,
                function,
                call,
                place,
            ]);
        }
        writeln!(out)?;
        out.table(&table)
    }
}
