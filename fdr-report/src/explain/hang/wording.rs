//! The sentences on a hang.

use fdr_analysis::critical_path::{Basis, Function};
use fdr_analysis::hang::{Hang, Hangs, Stand, State, Tie};
use fdr_indexer::{LogSet, WaitKind};

use crate::explain::root_cause;
use crate::text::{counted, duration};

/// A summary follows a chain through so many threads, and then skips to its end.
const MAX_THREADS: usize = 6;

pub fn summary(logs: &LogSet, found: &Hangs) -> String {
    let Some((first, others)) = found.hangs.split_first() else {
        return healthy(found);
    };
    let mut text = hang(logs, first);
    if !found.has_waits {
        text += " The log has no waits; a rule or --waits records them.";
    }
    // A call may wait for something that has no owner, such as a job that a stuck thread was to do.
    let is_open_ended =
        first.chain.len() == 1 && first.cycle_start.is_none() && first.chain[0].wait.is_some();
    if let Some(other) = others.first().filter(|_| is_open_ended) {
        text += &format!(" Elsewhere, and perhaps the cause: {}", hang(logs, other));
    }
    text
}

fn healthy(found: &Hangs) -> String {
    if !found.has_waits {
        return "Nothing hangs that the log can show, but it has no waits; a rule or --waits records them.".into();
    }
    let count = |states: &[State]| {
        let threads = found.others.iter().filter(|it| states.contains(&it.state));
        counted(threads.count() as u64, "thread")
    };
    format!(
        "Nothing hangs: no thread is stuck behind another, with {} running and {} waiting, as for work. \
         Name a function to have its calls explained.",
        count(&[State::Running]),
        count(&[State::Waiting, State::Retrying, State::Blocked]),
    )
}

pub fn hang(logs: &LogSet, hang: &Hang) -> String {
    let time = |ticks| duration(logs.clock().nanoseconds(ticks));
    let (first, last) = (&hang.chain[0], hang.chain.len() - 1);
    let mut text = String::from(match (hang.cycle_start, hang.is_inferred()) {
        (None, _) => "",
        (Some(_), false) => "Deadlock: ",
        (Some(start), true) if hang.chain[start..].iter().all(awaits_message) => {
            "No answer is coming, it seems, since each side waits for the other to send: "
        }
        (Some(_), true) => "Probably a deadlock: ",
    });
    let own = thread(logs, first);
    let mut outer = 0;
    text += &match hang.call {
        Some(call) => {
            let name = Function::named(&logs.symbols().name(call.function)).short;
            outer = (first.site.path.iter().position(|it| it.short == name)).unwrap_or(0);
            format!(
                "{name} has been open for {} on {own}, which",
                time(call.ticks)
            )
        }
        None if text.is_empty() => capitalized(&own),
        None => own,
    };
    text += &format!(" {}.", doing(logs, first, outer));
    for (index, waiter) in hang.chain.iter().enumerate() {
        let Some(awaited) = hang.awaited_by(index) else {
            if waiter
                .wait
                .as_ref()
                .is_some_and(|it| it.kind == WaitKind::Lock)
            {
                text += " The log does not tell who holds that lock.";
            }
            break;
        };
        if index == MAX_THREADS && index + 1 < last {
            text += &format!(
                " That goes on through {}.",
                counted((last - 1 - index) as u64, "more thread")
            );
        }
        if (MAX_THREADS..last.saturating_sub(1)).contains(&index) {
            continue;
        }
        text += &format!(" {}", capitalized(&tie(logs, waiter, awaited)));
        if index < last {
            text += &format!(", and {}", doing(logs, awaited, 0));
        }
        text += ".";
    }
    text
}

/// A backend that has dropped a request and awaits the next one is idle, and not deadlocked.
fn awaits_message(stand: &Stand) -> bool {
    (stand.wait.as_ref()).is_some_and(|it| it.kind == WaitKind::Read)
}

/// What `awaited` has to do with the wait of `waiter`, as a clause whose subject is that thread.
fn tie(logs: &LogSet, waiter: &Stand, awaited: &Stand) -> String {
    let is_own = waiter.track == awaited.track;
    let who = if is_own {
        "the same thread".into()
    } else {
        thread(logs, awaited)
    };
    let (call, kind) =
        (waiter.wait.as_ref()).map_or(("", WaitKind::Other), |it| (&it.call, it.kind));
    let already = if is_own { "already " } else { "" };
    let others = || counted(waiter.other_holders as u64, "other");
    match (waiter.tie, kind) {
        (Some(Tie::LastWaker), _) => format!("{who} was the last to end such a wait"),
        (Some(Tie::Inferred), _) => format!("{who} probably {already}holds that lock"),
        (_, WaitKind::Join) => format!("{who} is the one to be joined"),
        (_, WaitKind::Child) => format!("process {} is that child", awaited.track.pid),
        (_, WaitKind::FileLock) if !is_own => {
            format!("process {} holds that lock", awaited.track.pid)
        }
        _ if waiter.other_holders > 0 => format!(
            "{who} {already}holds that lock as a reader, with {}",
            others()
        ),
        _ if call.contains("cond") => format!("{who} holds its mutex"),
        _ if awaited.state == State::Gone => format!("{who} took that lock"),
        _ => format!("{who} {already}holds that lock"),
    }
}

/// The predicate for a thread. The `outer` functions are left out.
fn doing(logs: &LogSet, stand: &Stand, outer: usize) -> String {
    let path = stand.site.path.get(outer..).unwrap_or_default();
    let place = place(stand, path);
    let within = if place.is_empty() {
        place
    } else {
        format!(" in {place}")
    };
    match stand.state {
        State::Waiting => format!(
            "has waited {}{within}",
            duration(logs.clock().nanoseconds(stand.ticks))
        ),
        State::Retrying => format!("keeps waiting{within}"),
        State::Running if stand.basis == Basis::Sampled => {
            format!("is running{within}, by its latest samples")
        }
        State::Running => format!("is running{within}"),
        State::Blocked => format!("is blocked{within}, in no recorded wait"),
        State::Gone => "has ended without unlocking it, or was left behind by a fork".into(),
        _ if within.is_empty() => "has left no record of where it is".into(),
        _ => format!("was last seen{within}"),
    }
}

/// Such as `compact > fdatasync on /data/log (store.c:41)`.
fn place(stand: &Stand, path: &[Function]) -> String {
    let functions = Some(root_cause::functions(path)).filter(|it| !it.is_empty());
    let steps = Vec::from_iter(
        functions
            .into_iter()
            .chain(stand.wait.iter().map(root_cause::blocking)),
    );
    let line = root_cause::place(&stand.site).map(|it| format!(" ({it})"));
    steps.join(" > ") + &line.unwrap_or_default()
}

fn label(logs: &LogSet, stand: &Stand) -> String {
    root_cause::thread(logs, &stand.track)
}

fn thread(logs: &LogSet, stand: &Stand) -> String {
    format!("thread {}", label(logs, stand))
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}

/// The thread, how long it has waited, for whom, and where.
pub fn row(logs: &LogSet, stand: &Stand, awaited: Option<&Stand>) -> [String; 4] {
    let mark = if stand.tie == Some(Tie::Known) {
        ""
    } else {
        "?"
    };
    [
        label(logs, stand),
        match stand.state {
            State::Waiting => duration(logs.clock().nanoseconds(stand.ticks)),
            State::Retrying => "often".into(),
            State::Running => "running".into(),
            State::Blocked => "blocked".into(),
            State::Gone => "ended".into(),
            _ => String::new(),
        },
        awaited.map_or(String::new(), |it| label(logs, it) + mark),
        place(stand, &stand.site.path),
    ]
}
