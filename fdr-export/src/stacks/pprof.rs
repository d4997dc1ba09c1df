//! pprof's `profile.proto`, gzipped.
//!
//! A message's fields may come in any order, so each string, function and location is written when a
//! stack first needs it.

use std::io::{self, Write};

use fdr_analysis::tree::{Profile, Subject, Walker};
use fdr_indexer::Warning;
use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;

use super::OFF_REMARK;
use super::traversal::{Path, SelfAmount, traverse};
use crate::protobuf::Fields;

// The fields of `Profile`.
const SAMPLE_TYPE: u32 = 1;
const SAMPLE: u32 = 2;
const MAPPING: u32 = 3;
const LOCATION: u32 = 4;
const FUNCTION: u32 = 5;
const STRING_TABLE: u32 = 6;
const COMMENT: u32 = 13;
const DEFAULT_SAMPLE_TYPE: u32 = 14;

const ONLY_MAPPING: u64 = 1;
const BATCH_BYTES: usize = 256 << 10;

pub(super) fn write(
    profile: &Profile<'_>,
    max_depth: usize,
    out: &mut impl Write,
) -> io::Result<Vec<Warning>> {
    let mut writer = Writer {
        profile,
        out: GzEncoder::new(out, Compression::fast()),
        batch: Vec::new(),
        strings: FxHashMap::default(),
        functions: FxHashMap::default(),
        locations: FxHashMap::default(),
        places: Vec::new(),
        path: Vec::new(),
        thread: None,
    };
    writer.begin();
    let warning = traverse(profile, max_depth, &mut writer)?;
    writer.out.write_all(&writer.batch)?;
    writer.out.finish()?;
    Ok(Vec::from_iter(warning))
}

/// A line of a function, and the location that it was inlined into, or 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    function: u64,
    line: u32,
    outer: u64,
}

struct Writer<'p, W: Write> {
    profile: &'p Profile<'p>,
    out: GzEncoder<W>,
    batch: Vec<u8>,
    strings: FxHashMap<Box<str>, u64>,
    /// By our id and the file's path.
    functions: FxHashMap<(u32, &'p str), u64>,
    locations: FxHashMap<Place, u64>,
    /// By location id, less one.
    places: Vec<Place>,
    /// Each frame's location, and whether it is inlined, so that the location includes its caller.
    path: Vec<(u64, bool)>,
    /// The key and the value of the thread's label.
    thread: Option<[u64; 2]>,
}

impl<'p, W: Write> Writer<'p, W> {
    fn begin(&mut self) {
        self.string("");
        let (types, default): (&[_], _) = match self.profile.subject() {
            Subject::Calls => (&[["calls", "count"], ["time", "nanoseconds"]], "time"),
            Subject::Allocations => (
                &[["alloc_objects", "count"], ["alloc_space", "bytes"]],
                "alloc_space",
            ),
            Subject::Waits => (&[["waits", "count"], ["delay", "nanoseconds"]], "delay"),
            Subject::Faults => (&[["faults", "count"], ["delay", "nanoseconds"]], "faults"),
            // Backtraces have no CPU time, and would vanish from a view of it.
            Subject::Cpu => (&[["samples", "count"], ["cpu", "nanoseconds"]], "cpu"),
            _ => (&[["samples", "count"], ["cpu", "nanoseconds"]], "samples"),
        };
        for names in types {
            let [name, unit] = names.map(|name| self.string(name));
            self.batch.message(SAMPLE_TYPE, |value_type| {
                value_type.integer(1, name).integer(2, unit);
            });
        }
        let [default, log] = [default, self.profile.logs().logs()[0].name()];
        let [default, log] = [default, log].map(|text| self.string(text));
        self.batch.integer(DEFAULT_SAMPLE_TYPE, default);
        if self.profile.includes_off() {
            let remark = self.string(OFF_REMARK);
            self.batch.integer(COMMENT, remark);
        }
        // It says that names, files, lines and inlined frames are all there, so pprof looks for no binary.
        self.batch.message(MAPPING, |mapping| {
            mapping.integer(1, ONLY_MAPPING).integer(5, log);
            (7..=10).for_each(|has| _ = mapping.integer(has, 1));
        });
    }

    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.batch.bytes(STRING_TABLE, text);
            next
        })
    }

    /// The system name is left out, because pprof would shorten it and so merge overloads.
    fn function(&mut self, walker: &Walker<'p>, file: &'p str) -> u64 {
        let function = walker.function().unwrap_or_default();
        if let Some(&id) = self.functions.get(&(function, file)) {
            return id;
        }
        let id = self.functions.len() as u64 + 1;
        self.functions.insert((function, file), id);
        let name = walker.display_name();
        let [name, file] = [&*name, file].map(|text| self.string(text));
        self.batch.message(FUNCTION, |function| {
            function.integer(1, id).integer(2, name).integer(4, file);
        });
        id
    }

    fn location(&mut self, place: Place) -> u64 {
        *self.locations.entry(place).or_insert_with(|| {
            self.places.push(place);
            let id = self.places.len() as u64;
            self.batch.message(LOCATION, |location| {
                location.integer(1, id).integer(2, ONLY_MAPPING);
                let mut next = id;
                while next > 0 {
                    let place = self.places[next as usize - 1];
                    location.message(4, |line| {
                        line.integer(1, place.function)
                            .integer(2, u64::from(place.line));
                    });
                    next = place.outer;
                }
            });
            id
        })
    }
}

impl<'p, W: Write> Path<'p> for Writer<'p, W> {
    fn begin_thread(&mut self, name: &str) {
        self.thread = Some(["thread", name].map(|text| self.string(text)));
    }

    fn enter(&mut self, walker: &Walker<'p>) {
        let function = walker.function().unwrap_or_default();
        let symbol = || self.profile.functions().get(function);
        let (file, line) = match walker.line() {
            Some(line) => (&*line.file, line.number),
            None => (symbol().and_then(|symbol| symbol.location()))
                .map_or(("", 0), |start| (&*start.file, start.line)),
        };
        let outer = self.path.last().filter(|_| walker.is_inlined());
        let outer = outer.map_or(0, |&(location, _)| location);
        let function = self.function(walker, file);
        let location = self.location(Place {
            function,
            line,
            outer,
        });
        self.path.push((location, outer > 0));
    }

    fn leave(&mut self, walker: &Walker<'p>, own: SelfAmount) -> io::Result<()> {
        let values = match self.profile.subject() {
            Subject::Calls => [walker.complete_calls(), own.count],
            _ => [own.count, own.value],
        };
        if values != [0, 0] {
            self.batch.message(SAMPLE, |sample| {
                let mut is_covered = false;
                for &(location, covers_caller) in self.path.iter().rev() {
                    if !std::mem::replace(&mut is_covered, covers_caller) {
                        sample.integer(1, location);
                    }
                }
                for value in values {
                    sample.integer(2, value.min(i64::MAX as u64));
                }
                if let Some([key, name]) = self.thread {
                    sample.message(3, |label| _ = label.integer(1, key).integer(2, name));
                }
            });
        }
        self.path.pop();
        if self.batch.len() > BATCH_BYTES {
            self.out.write_all(&self.batch)?;
            self.batch.clear();
        }
        Ok(())
    }
}
