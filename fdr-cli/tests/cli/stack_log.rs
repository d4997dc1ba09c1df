//! Builds logs of samples.

use fdr_format::extension::{BlockStart, Frame, Frames, Phase, PhaseKind, Sample, SampleKind};
use fdr_format::{BlockWriter, Extension, Header, Preamble, SideWriter};

const PREAMBLE: Preamble = Preamble {
    pid: 1,
    tid: 2,
    cpu: 0,
    tick: 1 << 40,
    wallclock: fdr_format::Wallclock {
        seconds: 0,
        microseconds: 0,
    },
};

/// A log with a tick a nanosecond. Its samples are of thread 2 of process 1.
pub struct StackLog {
    pub bytes: Vec<u8>,
    side: SideWriter,
    tables: BlockWriter,
    names: Vec<String>,
}

impl StackLog {
    pub fn new() -> Self {
        let mut start = BlockStart::default();
        start.tables = true;
        Self {
            bytes: Header::fdr(5, 1_000_000_000, 1 << 16).to_bytes().to_vec(),
            side: SideWriter::new(&PREAMBLE),
            tables: BlockWriter::new(&PREAMBLE, &start),
            names: Vec::new(),
        }
    }

    pub fn table(&mut self, extension: Extension<'_>) {
        self.tables.extension(PREAMBLE.tick, &extension);
    }

    /// Adds a sample of the functions in `path`, outermost first, which the log names.
    pub fn add(&mut self, path: &str, change: impl FnOnce(&mut Sample<'static>)) {
        let frames: Vec<Frame> = path
            .split_whitespace()
            .rev()
            .map(|name| self.frame(name))
            .collect();
        self.add_frames(&frames, change);
    }

    /// Adds a sample of 1 ms of CPU time, unless `change` makes it another.
    pub fn add_frames(&mut self, frames: &[Frame], change: impl FnOnce(&mut Sample<'static>)) {
        let mut sample = Sample::default();
        (sample.pid, sample.tid, sample.weight, sample.value) = (1, 2, 1, 1_000_000);
        change(&mut sample);
        let frames: Vec<_> = frames.iter().map(|frame| frame.to_bytes()).collect();
        let mut sample: Sample<'_> = sample;
        sample.frames = Frames::new(&frames);
        self.side.add(&Extension::Sample(sample), &mut self.bytes);
    }

    /// Adds a pause of thread 3, outside any cycle.
    pub fn pause(&mut self, start_tick: u64, end_tick: u64) {
        let mut phase = Phase::default();
        (phase.pid, phase.tid, phase.kind, phase.name) = (1, 3, PhaseKind::Pause, b"sweep");
        (phase.id, phase.cycle) = (start_tick, start_tick);
        (phase.start_tick, phase.end_tick) = (start_tick, end_tick);
        self.side.add(&Extension::Phase(phase), &mut self.bytes);
    }

    fn frame(&mut self, name: &str) -> Frame {
        let known = self.names.iter().position(|known| known == name);
        let start = Frame::new(0, 16 * known.unwrap_or(self.names.len()) as u64);
        if known.is_none() {
            self.names.push(name.into());
            self.table(Extension::CodeName {
                start,
                size: 16,
                name: name.as_bytes(),
            });
        }
        start
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.side.finish(&mut self.bytes);
        self.bytes.extend(self.tables.finish());
        self.bytes
    }
}

/// Makes a sample stand for `count` allocations of `size` bytes.
pub fn allocations(count: u64, size: u64) -> impl FnOnce(&mut Sample<'_>) {
    move |sample| (sample.kind, sample.weight, sample.value) = (SampleKind::Allocation, count, size)
}
