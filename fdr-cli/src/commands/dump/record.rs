//! One line for each record, in the words of `llvm-xray fdr-dump`.

use std::io::{self, Write};

use fdr_format::{BasicRecord, EventTime, FunctionKind, FunctionRecord, Record};
use fdr_report::text::Printable;

/// How the line of a function record starts.
pub fn function_label(kind: FunctionKind) -> &'static str {
    match kind {
        FunctionKind::Enter => "<Function Enter: #",
        FunctionKind::Exit => "<Function Exit: #",
        FunctionKind::TailExit => "<Function Tail Exit: #",
        FunctionKind::EnterWithArguments => "<Function Enter With Arg: #",
    }
}

/// Writes the line of a record of FDR mode.
#[inline]
pub fn write_record(out: &mut impl Write, record: &Record<'_>) -> io::Result<()> {
    match record {
        Record::Function(function) => write_function(out, function),
        _ => write_metadata(out, record),
    }
}

/// Nearly all records come this way, so it does without `write!`.
#[inline]
fn write_function(out: &mut impl Write, function: &FunctionRecord) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    out.write_all(function_label(function.kind).as_bytes())?;
    out.write_all(digits.format(function.id).as_bytes())?;
    out.write_all(b" delta = +")?;
    out.write_all(digits.format(function.delta).as_bytes())?;
    out.write_all(b">\n")
}

fn write_metadata(out: &mut impl Write, record: &Record<'_>) -> io::Result<()> {
    match *record {
        Record::BufferExtents { size } => writeln!(out, "<Buffer: size = {size} bytes>"),
        Record::NewBuffer { tid } => writeln!(out, "<Thread ID: {tid}>"),
        Record::Wallclock(time) => {
            writeln!(
                out,
                "<Wall Time: seconds = {}.{:06}>",
                time.seconds, time.microseconds
            )
        }
        Record::Pid { pid } => writeln!(out, "<PID: {pid}>"),
        Record::NewCpu { cpu, tick } => writeln!(out, "<CPU: id = {cpu}, tsc = {tick}>"),
        Record::TscWrap { tick } => writeln!(out, "<TSC Wrap: base = {tick}>"),
        Record::CallArgument { value } => {
            writeln!(out, "<Call Argument: data = {value} (hex = {value:#x})>")
        }
        Record::CustomEvent { time, payload } => {
            write!(out, "<Custom Event: ")?;
            write_time(out, time)?;
            writeln!(
                out,
                ", size = {}, data = '{}'>",
                payload.len(),
                Printable(payload)
            )
        }
        // `llvm-xray` leaves out the closing bracket here, and scripts may rely on that.
        Record::TypedEvent {
            delta,
            event_type,
            payload,
        } => {
            write!(out, "<Typed Event: delta = +{delta}, type = {event_type}")?;
            writeln!(
                out,
                ", size = {}, data = '{}'",
                payload.len(),
                Printable(payload)
            )
        }
        Record::EndOfBuffer => writeln!(out, "<End of Buffer>"),
        _ => writeln!(out, "<{record:?}>"),
    }
}

/// Writes the fields that say when an event happened.
pub fn write_time(out: &mut impl Write, time: EventTime) -> io::Result<()> {
    match time {
        EventTime::Delta(delta) => write!(out, "delta = +{delta}"),
        EventTime::Absolute { tick, cpu } => {
            write!(out, "tsc = {tick}, cpu = {}", cpu.unwrap_or(0))
        }
    }
}

/// Writes the line of a record of basic mode, for which `llvm-xray` has none.
pub fn write_basic(out: &mut impl Write, record: &BasicRecord) -> io::Result<()> {
    match *record {
        BasicRecord::Function {
            kind,
            id,
            cpu,
            tick,
            tid,
            pid,
        } => {
            let label = function_label(kind);
            writeln!(
                out,
                "{label}{id} tsc = {tick}, cpu = {cpu}, pid = {pid}, tid = {tid}>"
            )
        }
        BasicRecord::Argument {
            id,
            tid,
            pid,
            value,
        } => writeln!(
            out,
            "<Call Argument: #{id} data = {value} (hex = {value:#x}), pid = {pid}, tid = {tid}>"
        ),
        _ => writeln!(out, "<{record:?}>"),
    }
}
