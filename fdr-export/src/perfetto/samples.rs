//! Samples as marks in lanes under their threads, each named after its innermost function.
//!
//! A CPU sample is also a `PerfSample`, from which the viewer draws flame graphs. Other kinds of samples
//! would distort those graphs, so they carry their stacks as annotations.

use std::io::{self, Write};

use fdr_indexer::{Frame, Frames, Sample, SampleKind};
use rustc_hash::FxHashMap;

use super::compact::compact;
use super::names::{MAPPING, Names};
use super::packet::{Edge, Key, Table, event, intern, intern_text, timed};
use super::tracks::{Lane, Tracks, system_ids};
use crate::protobuf::Fields;
use crate::timeline::{Stacks, Timeline};

/// A field of `TracePacket`.
const PERF_SAMPLE: u32 = 66;
/// What a sample takes in a log without its stack, at least.
const SAMPLE_BYTES: usize = 64;
/// Bounds the memory of the interned stacks. One that was forgotten is interned again.
const MAX_CACHED_STACKS: usize = 400_000;

/// Returns the number of samples.
pub(super) fn write(
    stacks: &Stacks<'_>,
    names: Names,
    timeline: &Timeline<'_>,
    tracks: &Tracks,
    out: &mut dyn Write,
) -> io::Result<u64> {
    let mut writer = Writer {
        stacks,
        names,
        callstacks: FxHashMap::default(),
        last_callstack: 0,
        out: Vec::new(),
        log_bytes: 0,
    };
    let (mut lanes, mut count) = (FxHashMap::default(), 0);
    for sample in stacks.samples() {
        let thread = tracks.of_thread((sample.pid, sample.tid, sample.incarnation));
        let lane = match sample.kind {
            SampleKind::Cpu => Lane::CpuSamples,
            SampleKind::Allocation => Lane::Allocations,
            kind if kind.is_fault() => Lane::PageFaults,
            _ => Lane::Backtraces,
        };
        let lane = *lanes
            .entry((thread, lane))
            .or_insert_with(|| tracks.open(thread, lane, &mut writer.out));
        writer.sample(&sample, lane, timeline.time(sample.tick));
        writer.log_bytes += SAMPLE_BYTES + size_of::<Frame>() * sample.frames.iter().len();
        if writer.out.len() > super::BATCH_BYTES {
            writer.flush(out)?;
        }
        count += 1;
    }
    writer.flush(out)?;
    Ok(count)
}

struct Writer<'a> {
    stacks: &'a Stacks<'a>,
    names: Names,
    callstacks: FxHashMap<(Frames<'a>, bool), u64>,
    last_callstack: u64,
    out: Vec<u8>,
    /// What the samples in `out` take in the log.
    log_bytes: usize,
}

impl<'a> Writer<'a> {
    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        compact(&mut self.out, std::mem::take(&mut self.log_bytes));
        out.write_all(&self.out)?;
        self.out.clear();
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'a>, lane: u64, time: u64) {
        let stack = self.stacks.expand(sample.frames, sample.cut);
        let name = self
            .names
            .id_in(Table::EventNames, stack[stack.len() - 1], &mut self.out);
        let mut listed = Vec::new();
        if sample.kind == SampleKind::Cpu {
            let callstack = self.callstack(sample, &stack);
            let (pid, tid) = system_ids((sample.pid, sample.tid, sample.incarnation));
            timed(&mut self.out, time, PERF_SAMPLE, |fields| {
                fields.integer(2, pid).integer(3, tid).integer(4, callstack);
                true
            });
        } else {
            let innermost_first = stack.iter().rev();
            listed.extend(
                innermost_first
                    .map(|&function| self.names.id_in(Table::Strings, function, &mut self.out)),
            );
        }
        event(&mut self.out, lane, Edge::Instant, time, |mark| {
            mark.interned_name(name).number(Key::Weight, sample.weight);
            match sample.kind {
                SampleKind::Cpu => _ = mark.number(Key::CpuTime, sample.value),
                SampleKind::Allocation => _ = mark.number(Key::Bytes, sample.value),
                _ => {}
            }
            if !sample.class.is_empty() {
                mark.text(Key::Class, &String::from_utf8_lossy(sample.class));
            }
            if !listed.is_empty() {
                mark.interned_texts(Key::Stack, listed.into_iter());
            }
        });
    }

    fn callstack(&mut self, sample: &Sample<'a>, stack: &[u32]) -> u64 {
        if let Some(&id) = self.callstacks.get(&(sample.frames, sample.cut)) {
            return id;
        }
        if self.last_callstack == 0 {
            intern_text(&mut self.out, Table::MappingPaths, 1, "program");
            intern(&mut self.out, Table::Mappings, MAPPING, |mapping| {
                mapping.integer(7, 1);
            });
        }
        if self.callstacks.len() >= MAX_CACHED_STACKS {
            self.callstacks.clear();
        }
        let frames = stack
            .iter()
            .map(|&function| self.names.id_in(Table::Frames, function, &mut self.out));
        let frames: Vec<_> = frames.collect();
        self.last_callstack += 1;
        let id = self.last_callstack;
        intern(&mut self.out, Table::Callstacks, id, |callstack| {
            frames.iter().for_each(|&id| _ = callstack.integer(2, id));
        });
        self.callstacks.insert((sample.frames, sample.cut), id);
        id
    }
}
