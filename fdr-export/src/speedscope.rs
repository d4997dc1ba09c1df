//! speedscope's JSON: a profile of each thread's calls, and one for each kind of samples that it has.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use fdr_indexer::{Call, Entry, Log, SampleKind, Warning};

use crate::events::left_out;
use crate::text::Text;
use crate::timeline::{Stacks, ThreadKey, Timeline, TimelineSink};
use crate::{Error, Options, too_large};

/// Calls and samples. The viewer keeps objects for each in a browser tab's heap.
const VIEWER_LIMIT: u64 = 2_000_000;
/// How many samples are gathered in one reading of them all.
const MAX_GATHERED: u64 = 500_000;

pub(crate) fn write(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let timeline = Timeline::with_labels(log)?;
    let stacks = Stacks::of(log, log.samples().map(|it| it.frames), &options.stacks)?;
    let mut text = Vec::new();
    text.text(r#"{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"fdr","name":"#)
        .json_string(log.name().rsplit('/').next().unwrap_or_default())
        .text(r#","shared":{"frames":["#);
    for (index, name) in timeline.labels().chain(stacks.names()).enumerate() {
        text.text(if index == 0 { "\n" } else { ",\n" })
            .text(r#"{"name":"#)
            .json_string(&name)
            .text("}");
    }
    out.write_all(text.text(r#"]},"profiles":["#))?;

    let mut profiles = Profiles { log, count: 0 };
    let openings: BTreeMap<_, _> = timeline
        .spans()
        .map(|(thread, start, end)| {
            let mut text = profiles.open(thread, "", "nanoseconds", (start, end));
            text.text(r#""type":"evented","events":["#);
            (thread, text)
        })
        .collect();
    timeline.write(out, || Events {
        openings: &openings,
        opening: None,
    })?;
    let samples = write_samples(&stacks, timeline.labels().len(), &mut profiles, out)?;
    out.write_all(if profiles.count > 0 { b"]}" } else { b"" })?;
    out.write_all(b"\n]}\n")?;

    let phases = log.phases().count() as u64;
    let mut warnings = left_out(
        "speedscope",
        &[
            (timeline.events(), "events"),
            (phases, "phases"),
            (log.stretches().count() as u64, "thread states"),
            (log.waits().count() as u64, "waits"),
        ],
    );
    warnings.extend(timeline.shift_warning());
    warnings.extend(timeline.label_warning());
    let count = timeline.calls() + samples;
    warnings.extend(too_large(
        "speedscope",
        "calls and samples",
        count,
        VIEWER_LIMIT,
    ));
    Ok(warnings)
}

/// The profiles so far. Each ends in a list, which the opening of the next one closes.
struct Profiles<'a> {
    log: &'a Log,
    count: usize,
}

impl Profiles<'_> {
    /// A profile up to its type.
    fn open(&mut self, thread: ThreadKey, what: &str, unit: &str, span: (u64, u64)) -> Vec<u8> {
        let (pid, tid, incarnation) = thread;
        let name = self.log.thread_name(pid, tid, incarnation);
        let name = format!("{} {tid}{what}", name.unwrap_or("thread"));
        let mut text = Vec::new();
        text.text(if self.count == 0 { "\n" } else { "]},\n" })
            .text(r#"{"name":"#)
            .json_string(&name)
            .text(format!(
                r#","unit":"{unit}","startValue":{},"endValue":{},"#,
                span.0, span.1
            ));
        self.count += 1;
        text
    }
}

struct Events<'a> {
    openings: &'a BTreeMap<ThreadKey, Vec<u8>>,
    /// What goes before the next event, if it is its thread's first.
    opening: Option<&'a Vec<u8>>,
}

impl Events<'_> {
    #[inline(always)]
    fn edge(&mut self, start: &str, label: u32, time: u64, out: &mut Vec<u8>) {
        match self.opening.take() {
            Some(opening) => out.text(opening),
            None => out.text(","),
        };
        out.text(start)
            .number(label)
            .text(r#","at":"#)
            .number(time)
            .text("}");
    }
}

impl TimelineSink for Events<'_> {
    fn begin_thread(&mut self, thread: ThreadKey, is_continued: bool) {
        self.opening = self.openings.get(&thread).filter(|_| !is_continued);
    }

    #[inline(always)]
    fn open(&mut self, label: u32, time: u64, _: &Entry<'_>, out: &mut Vec<u8>) {
        self.edge(r#"{"type":"O","frame":"#, label, time, out);
    }

    #[inline(always)]
    fn close(&mut self, label: u32, time: u64, _: &Call<'_>, out: &mut Vec<u8>) {
        self.edge(r#"{"type":"C","frame":"#, label, time, out);
    }
}

/// Writes the sampled profiles, whose frames are numbered from `first_frame`. Returns the number of samples.
///
/// The log has all threads' samples mixed, so they are gathered for a few profiles at a time.
fn write_samples(
    stacks: &Stacks<'_>,
    first_frame: usize,
    profiles: &mut Profiles<'_>,
    out: &mut (dyn Write + Send),
) -> Result<u64, Error> {
    let keyed = || {
        stacks.samples().map(|sample| {
            let thread = (sample.pid, sample.tid, sample.incarnation);
            let (kind, value) = match sample.kind {
                SampleKind::Cpu => ((": CPU samples", "nanoseconds"), sample.value),
                SampleKind::Allocation => ((": allocations", "bytes"), sample.value),
                kind if kind.is_fault() => ((": page faults", "none"), 1),
                _ => ((": backtraces", "none"), 1),
            };
            ((thread, kind), sample.weight.saturating_mul(value), sample)
        })
    };
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for (key, weight, _) in keyed() {
        let (count, sum) = totals.entry(key).or_default();
        (*count, *sum) = (*count + 1, sum.saturating_add(weight));
    }
    let count = totals.values().map(|&(count, _)| count).sum();
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let mut text = Vec::new();
    let mut totals = totals.into_iter().peekable();
    // The first profile of each round is streamed, so it may have any size.
    while let Some((first, (_, first_sum))) = totals.next() {
        let (mut gathered, mut room) = (BTreeMap::new(), MAX_GATHERED);
        while let Some((key, (count, sum))) = totals.next_if(|(_, (count, _))| *count <= room) {
            room -= count;
            gathered.insert(key, (sum, Vec::new()));
        }
        for (key, weight, sample) in keyed() {
            if let Some((_, samples)) = gathered.get_mut(&key) {
                samples.push((weight, sample));
            }
        }
        for (key, sum) in [(first, first_sum)]
            .into_iter()
            .chain(gathered.iter().map(|(&key, &(sum, _))| (key, sum)))
        {
            let samples = || -> Box<dyn Iterator<Item = _>> {
                match gathered.get(&key) {
                    Some((_, samples)) => Box::new(samples.iter().copied()),
                    None => Box::new(
                        keyed()
                            .filter(|(other, ..)| *other == key)
                            .map(|(_, weight, sample)| (weight, sample)),
                    ),
                }
            };
            let (thread, (what, unit)) = key;
            out.write_all(&profiles.open(thread, what, unit, (0, sum)))?;
            out.write_all(br#""type":"sampled","samples":["#)?;
            for (index, (_, sample)) in samples().enumerate() {
                let frames = stacks.expand(sample.frames, sample.cut).into_iter();
                let frames = frames.map(|id| first_frame as u64 + u64::from(id));
                text.clear();
                text.text(if index == 0 { "[" } else { ",[" });
                out.write_all(text.numbers(frames, ",").text("]"))?;
            }
            out.write_all(br#"],"weights":["#)?;
            for (index, (weight, _)) in samples().enumerate() {
                write!(out, "{}{weight}", if index == 0 { "" } else { "," })?;
            }
        }
    }
    out.flush()?;
    Ok(count)
}
