//! One line for each of our extensions, in the style of the other records.

use std::io::{self, Write};

use fdr_format::extension::{BlockStart, Frame, Frames, Phase, Sample, Wait, Wake};
use fdr_format::{Arguments, EventTime, Extension};
use fdr_report::text::Printable;

use super::record::{function_label, write_time};

/// Writes the line of an extension, which ends with its time.
pub fn write_extension(
    out: &mut impl Write,
    extension: &Extension<'_>,
    time: EventTime,
) -> io::Result<()> {
    match *extension {
        Extension::BlockStart(start) => write_block_start(out, &start),
        Extension::UserEvent {
            event_type,
            payload,
        } => {
            write!(out, "<User Event: ")?;
            if let Some(event_type) = event_type {
                write!(out, "type = {event_type}, ")?;
            }
            write!(
                out,
                "size = {}, data = '{}'",
                payload.len(),
                Printable(payload)
            )
        }
        Extension::Unwound { frames } => write!(out, "<Unwound: frames = {frames}"),
        Extension::Dropped { events, gap } => {
            write!(out, "<Dropped: events = {events}, gap = {gap}")
        }
        Extension::WideFunction {
            kind,
            id,
            arguments,
        } => {
            write!(out, "{}{id}", function_label(kind))?;
            write_arguments(out, arguments)
        }
        Extension::LogStart {
            tick,
            unix_nanoseconds,
            reason,
        } => write!(
            out,
            "<Log Start: tsc = {tick}, unix ns = {unix_nanoseconds}, reason = '{}'",
            Printable(reason)
        ),
        Extension::FunctionName {
            id,
            line,
            name,
            file,
        } => write!(
            out,
            "<Function Name: #{id} name = '{}', file = '{}', line = {line}",
            Printable(name),
            Printable(file)
        ),
        Extension::StrippedFunction { id, name, build_id } => {
            let name = Printable(name);
            write!(
                out,
                "<Function Name: #{id} name = '{name}', file = '', line = 0, build id = "
            )?;
            (build_id.iter()).try_for_each(|byte| write!(out, "{byte:02x}"))
        }
        Extension::ThreadName {
            pid,
            tid,
            incarnation,
            name,
        } => write!(
            out,
            "<Thread Name: pid = {pid}, tid = {tid}, incarnation = {incarnation}, name = '{}'",
            Printable(name)
        ),
        Extension::LogEnd {
            overwritten_events,
            dropped_events,
            dropped_names,
        } => write!(
            out,
            "<Log End: overwritten events = {overwritten_events}, \
             dropped events = {dropped_events}, dropped names = {dropped_names}"
        ),
        Extension::Trigger {
            pid,
            tid,
            incarnation,
            id,
            cut_short,
            start_tick,
            end_tick,
            limit_ticks,
        }
        | Extension::UnfinishedTrigger {
            pid,
            tid,
            incarnation,
            id,
            cut_short,
            start_tick,
            end_tick,
            limit_ticks,
        } => write!(
            out,
            "<Trigger: #{id} pid = {pid}, tid = {tid}, incarnation = {incarnation}, start tsc = {start_tick}, \
             end tsc = {end_tick}, limit = {limit_ticks}, cut short = {cut_short}{}",
            if matches!(extension, Extension::Trigger { .. }) {
                ""
            } else {
                ", unfinished"
            }
        ),
        Extension::Phase(phase) => write_phase(out, &phase),
        Extension::EventCost { milliticks } => {
            write!(out, "<Event Cost: milliticks = {milliticks}")
        }
        Extension::MissedTriggers { count } => write!(out, "<Missed Triggers: count = {count}"),
        Extension::FunctionOff {
            id,
            reason,
            from_tick,
            to_tick,
        } => write!(
            out,
            "<Function Off: #{id} reason = {}, from tsc = {from_tick}, to tsc = {to_tick}",
            reason.name()
        ),
        Extension::RecordFilter {
            min_duration_ns,
            only,
            skip,
        } => write!(
            out,
            "<Record Filter: min ns = {min_duration_ns}, only = '{}', skip = '{}'",
            Printable(only),
            Printable(skip)
        ),
        Extension::Module { id, build_id, path } => {
            write!(
                out,
                "<Module: #{id} path = '{}', build id = ",
                Printable(path)
            )?;
            build_id
                .iter()
                .try_for_each(|byte| write!(out, "{byte:02x}"))
        }
        Extension::CodeName { start, size, name } => {
            write!(out, "<Code Name: ")?;
            write_frame(out, start)?;
            write!(out, " size = {size}, name = '{}'", Printable(name))
        }
        Extension::Sample(sample) => write_sample(out, &sample),
        Extension::Wait(wait) => write_wait(out, &wait),
        Extension::Wake(wake) => write_wake(out, &wake),
        Extension::SpanEnd(span) => {
            write!(
                out,
                "<Span End: #{} number = {}, start tsc = {}, polls = {}, running = {}",
                span.function, span.number, span.start_tick, span.polls, span.running_ticks
            )?;
            (span.argument).map_or(Ok(()), |value| write!(out, ", argument = {value}"))
        }
        Extension::DroppedForRule { kind } => write!(out, "<Dropped For Rule: kind = {kind:?}"),
        Extension::Lost {
            kind,
            overwritten,
            dropped,
        } => write!(
            out,
            "<Lost: kind = {kind:?}, overwritten = {overwritten}, dropped = {dropped}"
        ),
        Extension::Stretch(stretch) => write!(
            out,
            "<Stretch: {}, pid = {}, tid = {}, incarnation = {}, start tsc = {}, end tsc = {}, slack = {}{}{}",
            stretch.state.name(),
            stretch.pid,
            stretch.tid,
            stretch.incarnation,
            stretch.start_tick,
            stretch.end_tick,
            stretch.slack_ticks,
            stretch
                .cpu
                .map_or(String::new(), |cpu| format!(", cpu = {cpu}")),
            if stretch.is_throttled {
                ", throttled"
            } else {
                ""
            }
        ),
        _ => write!(out, "<{extension:?}"),
    }?;
    write!(out, ", ")?;
    write_time(out, time)?;
    writeln!(out, ">")
}

fn write_block_start(out: &mut impl Write, start: &BlockStart<'_>) -> io::Result<()> {
    if let Some((first, last)) = start.side_span {
        return write!(
            out,
            "<Block Start: side, first tsc = {first}, last tsc = {last}"
        );
    }
    if start.tables {
        return write!(out, "<Block Start: tables");
    }
    write!(
        out,
        "<Block Start: incarnation = {}, sequence = {}, last tsc = {}, overwritten events = {}",
        start.incarnation, start.sequence, start.last_tick, start.overwritten_events
    )?;
    if start.gap_before {
        write!(out, ", after a gap")?;
    }
    if start.steps_back {
        write!(out, ", clock steps back")?;
    }
    let Some(open_calls) = start.open_calls else {
        return Ok(());
    };
    write!(out, ", depth = {}, open = [", open_calls.depth())?;
    for (level, call) in open_calls.iter().enumerate() {
        let separator = if level == 0 { "" } else { ", " };
        write!(out, "{separator}#{} since {}", call.id, call.start_tick)?;
        write_arguments(out, call.arguments)?;
        if call.untrusted {
            write!(out, " (untrusted)")?;
        }
    }
    write!(out, "]")
}

fn write_sample(out: &mut impl Write, sample: &Sample<'_>) -> io::Result<()> {
    write!(
        out,
        "<Sample: kind = {:?}, pid = {}, tid = {}, incarnation = {}, taken tsc = {}, weight = {}, value = {}, \
         class = '{}'",
        sample.kind,
        sample.pid,
        sample.tid,
        sample.incarnation,
        sample.tick,
        sample.weight,
        sample.value,
        Printable(sample.class)
    )?;
    write_stack(out, sample.cut, sample.frames)
}

fn write_wait(out: &mut impl Write, wait: &Wait<'_>) -> io::Result<()> {
    write!(
        out,
        "<Wait: {} '{}', pid = {}, tid = {}, incarnation = {}, start tsc = {}, end tsc = {}, object = {:#x}, \
         mutex = {:#x}, target = '{}', unfinished = {}, timed out = {}",
        wait.kind.name(),
        Printable(wait.call),
        wait.pid,
        wait.tid,
        wait.incarnation,
        wait.start_tick,
        wait.end_tick,
        wait.object,
        wait.mutex,
        Printable(wait.target),
        wait.unfinished,
        wait.timed_out
    )?;
    for (pid, tid) in wait.holders() {
        write!(out, ", holder = {pid}/{tid}")?;
    }
    if wait.holder_is_inferred {
        write!(out, " (inferred)")?;
    }
    if wait.holder_is_gone {
        write!(out, " (gone)")?;
    }
    write_stack(out, wait.cut, wait.frames)
}

fn write_wake(out: &mut impl Write, wake: &Wake<'_>) -> io::Result<()> {
    write!(
        out,
        "<Wake: {} '{}', pid = {}, tid = {}, incarnation = {}, wake tsc = {}, object = {:#x}",
        wake.kind.name(),
        Printable(wake.call),
        wake.pid,
        wake.tid,
        wake.incarnation,
        wake.tick,
        wake.object
    )?;
    write_stack(out, wake.cut, wake.frames)
}

fn write_stack(out: &mut impl Write, is_cut: bool, frames: Frames<'_>) -> io::Result<()> {
    write!(out, ", cut = {is_cut}, stack = [")?;
    for (level, frame) in frames.iter().enumerate() {
        write!(out, "{}", if level == 0 { "" } else { ", " })?;
        write_frame(out, frame)?;
    }
    write!(out, "]")
}

fn write_frame(out: &mut impl Write, frame: Frame) -> io::Result<()> {
    write!(out, "#{}+{:#x}", frame.module(), frame.address())
}

fn write_phase(out: &mut impl Write, phase: &Phase<'_>) -> io::Result<()> {
    write!(
        out,
        "<Phase: {} '{}', pid = {}, tid = {}, incarnation = {}, id = {}, cycle = {}, level = {}, \
         start tsc = {}, end tsc = {}, phases so far = {}, unfinished = {}, inside a pause = {}",
        phase.kind.name(),
        Printable(phase.name),
        phase.pid,
        phase.tid,
        phase.incarnation,
        phase.id,
        phase.cycle,
        phase.level,
        phase.start_tick,
        phase.end_tick,
        phase.phases_so_far,
        phase.unfinished,
        phase.inside_pause
    )
}

fn write_arguments(out: &mut impl Write, arguments: Arguments<'_>) -> io::Result<()> {
    if arguments.is_empty() {
        return Ok(());
    }
    write!(out, " args = {arguments:?}")
}
