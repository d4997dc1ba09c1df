//! What hangs in a snapshot, as JSON or as text.

mod wording;

use std::io;

use fdr_analysis::Error;
use fdr_analysis::frames::{Lookup, MissingBinary};
use fdr_analysis::hang::{Hang, Scope, Stand, State, Tie, hangs};
use fdr_indexer::LogSet;
use serde::Serialize;
use serde_json::{Map, Value};

use super::sink::TextSink;
use super::triggers::{self, ListedTrigger};
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::text::{counted, duration};

/// The text lists so many hangs, and so many threads of a healthy snapshot.
const MAX_LISTED: usize = 8;

/// The result. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct HangReport {
    function: Option<String>,
    verdict: &'static str,
    summary: String,
    hang: Option<ListedHang>,
    other_hangs: Vec<ListedHang>,
    triggers: Vec<ListedTrigger>,
    /// The other fields of the explanation of the function's calls that have ended.
    #[serde(flatten)]
    ended: Map<String, Value>,
    /// Where the threads stand, if nothing hangs.
    #[serde(skip)]
    threads: Vec<ListedThread>,
    #[serde(skip)]
    more_threads: usize,
    #[serde(skip)]
    pub missing: Vec<MissingBinary>,
}

#[derive(Serialize)]
struct ListedHang {
    summary: String,
    deadlock: bool,
    inferred: bool,
    function: Option<String>,
    start_ns: Option<i64>,
    duration_ns: u64,
    threads: Vec<ListedThread>,
    threads_behind: usize,
}

#[derive(Serialize)]
struct ListedThread {
    pid: u32,
    tid: u32,
    thread_name: Option<String>,
    state: &'static str,
    function: Option<String>,
    path: Vec<String>,
    file: Option<String>,
    line: Option<u32>,
    call: Option<String>,
    target: Option<String>,
    wait_ns: u64,
    /// The tid of the thread that it waits for.
    waits_for: Option<u32>,
    /// How that is known.
    basis: Option<&'static str>,
    other_holders: usize,
    in_deadlock: bool,
    /// Its row in the table.
    #[serde(skip)]
    cells: [String; 4],
}

impl HangReport {
    /// What hangs in a single snapshot, among the calls of `function` if that is given. `None` if nothing does, unless
    /// there is no `function` and the snapshot is of a running program: then it says so.
    pub fn of(
        logs: &LogSet,
        function: Option<u32>,
        lookup: &Lookup,
    ) -> Result<Option<Self>, Error> {
        let [log] = logs.logs() else { return Ok(None) };
        let Some(snapshot) = log.snapshot() else {
            return Ok(None);
        };
        let is_for_hang = snapshot.triggers.iter().any(|it| it.unfinished);
        if !is_for_hang && !snapshot.triggers.is_empty() {
            return Ok(None);
        }
        // An `exit` leaves calls open that were doing nothing wrong.
        let reason = &*snapshot.reason;
        let has_exited = reason == "exit" || reason.contains(" exited with status ");
        let scope = match function {
            Some(id) if has_exited => Scope::LocksIn(id),
            Some(id) => Scope::Function(id),
            None if has_exited => Scope::Locks,
            None => Scope::Everything,
        };
        let found = hangs(logs, scope, lookup)?;
        let has_ended = has_exited || reason.contains(" was killed by ");
        if found.hangs.is_empty() && (function.is_some() || has_ended || is_for_hang) {
            return Ok(None);
        }
        let mut listed = found.hangs.iter().map(|it| ListedHang::new(logs, it));
        let (hang, other_hangs) = (listed.next(), listed.collect());
        let threads = found.others.iter().filter(|_| hang.is_none());
        let more_threads = threads.clone().skip(MAX_LISTED).count();
        let threads = threads.take(MAX_LISTED);
        let triggers = triggers::slowest_first(logs);
        Ok(Some(Self {
            function: hang.as_ref().and_then(|it| it.function.clone()),
            verdict: if hang.is_some() { "hang" } else { "no_hang" },
            summary: wording::summary(logs, &found),
            threads: threads
                .map(|it| ListedThread::new(logs, it, None))
                .collect(),
            hang,
            other_hangs,
            more_threads,
            triggers: triggers
                .iter()
                .map(|it| ListedTrigger::new(logs, it))
                .collect(),
            ended: Map::new(),
            missing: found.missing,
        }))
    }

    /// Adds the fields of `ended` that it has none of its own for. If no call has ended, their lists are empty.
    pub fn add_fields(&mut self, ended: &impl Serialize) {
        if let Ok(Value::Object(mut fields)) = serde_json::to_value(ended) {
            fields.retain(|name, _| {
                !["function", "verdict", "summary", "triggers"].contains(&&**name)
            });
            self.ended = fields;
        }
        for list in ["slowest", "causes", "breakdown", "groups", "pauses"] {
            self.ended.entry(list).or_insert(Value::Array(Vec::new()));
        }
    }

    /// A few words for a heading, if anything hangs.
    pub fn title(&self) -> Option<String> {
        let hang = self.hang.as_ref()?;
        let time = duration(hang.duration_ns);
        Some(match (&hang.function, hang.deadlock) {
            (_, true) if hang.inferred => "A probable deadlock".into(),
            (_, true) => "A deadlock".into(),
            (Some(function), _) => format!("{function} has been open for {time}"),
            (None, _) => format!("A thread has been stuck for {time}"),
        })
    }

    /// Writes it for people.
    pub fn write_text(&self, out: &mut impl TextSink) -> io::Result<()> {
        triggers::write_text(&self.triggers, out)?;
        out.paragraph(&self.summary, "")?;
        write_threads(&self.threads, self.more_threads, out)?;
        for (index, hang) in
            (self.hang.iter().chain(&self.other_hangs).take(MAX_LISTED)).enumerate()
        {
            if index > 0 {
                writeln!(out)?;
                out.paragraph(&hang.summary, "")?;
            }
            write_threads(&hang.threads, 0, out)?;
            if hang.threads_behind > 0 {
                let threads = counted(hang.threads_behind as u64, "more thread");
                writeln!(out, "\nStuck behind these: {threads}.")?;
            }
        }
        if self.ended.get("calls").is_some_and(|calls| *calls != 0) {
            writeln!(
                out,
                "\nFor the calls that have ended, add --above or --call."
            )?;
        }
        Ok(())
    }
}

fn write_threads(threads: &[ListedThread], more: usize, out: &mut impl TextSink) -> io::Result<()> {
    if threads.is_empty() {
        return Ok(());
    }
    let mut table = Table::new([Left("thread"), Right("waited"), Left("for"), Left("where")]);
    threads.iter().for_each(|it| table.push(it.cells.clone()));
    writeln!(out)?;
    out.table(&table)?;
    match more {
        0 => Ok(()),
        more => writeln!(out, "and {}", counted(more as u64, "more thread")),
    }
}

impl ListedHang {
    fn new(logs: &LogSet, hang: &Hang) -> Self {
        let clock = logs.clock();
        let thread = |(index, stand)| ListedThread {
            in_deadlock: hang.cycle_start.is_some_and(|start| index >= start),
            ..ListedThread::new(logs, stand, hang.awaited_by(index))
        };
        Self {
            summary: wording::hang(logs, hang),
            deadlock: hang.cycle_start.is_some(),
            inferred: hang.is_inferred(),
            function: (hang.call).map(|it| logs.symbols().name(it.function).into_owned()),
            start_ns: hang.call.map(|it| clock.since_start(it.start_tick)),
            duration_ns: clock.nanoseconds(hang.call.map_or(hang.chain[0].ticks, |it| it.ticks)),
            threads: hang.chain.iter().enumerate().map(thread).collect(),
            threads_behind: hang.threads_behind,
        }
    }
}

impl ListedThread {
    fn new(logs: &LogSet, stand: &Stand, awaited: Option<&Stand>) -> Self {
        let (site, wait) = (&stand.site, stand.wait.as_ref());
        let wait_ns = logs.clock().nanoseconds(stand.ticks);
        Self {
            pid: stand.track.pid,
            tid: stand.track.tid,
            thread_name: stand.track.name(logs.logs()).map(String::from),
            state: match stand.state {
                State::Waiting => "waiting",
                State::Retrying => "retrying",
                State::Running => "running",
                State::Blocked => "blocked",
                State::Gone => "ended",
                _ => "unknown",
            },
            function: site.path.last().map(|it| it.full.to_string()),
            path: site.path.iter().map(|it| it.full.to_string()).collect(),
            file: site.line.as_ref().map(|it| it.file.to_string()),
            line: site.line.as_ref().map(|it| it.number),
            call: wait.map(|it| it.call.to_string()),
            target: wait
                .map(|it| it.target.to_string())
                .filter(|it| !it.is_empty()),
            wait_ns,
            waits_for: awaited.map(|it| it.track.tid),
            basis: stand.tie.map(|tie| match tie {
                Tie::Known => "known",
                Tie::LastWaker => "last_waker",
                _ => "inferred",
            }),
            other_holders: stand.other_holders,
            in_deadlock: false,
            cells: wording::row(logs, stand, awaited),
        }
    }
}
