//! One run's numbered snapshots: their names, their reasons and their limits.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use fdr_format::{Extension, Header, Record};

use crate::clock::Clock;
use crate::config::SnapshotSettings;
use crate::ring::Ring;
use crate::settings::{Rule, Settings};
use crate::snapshot::{self, Request, SlowCalls};

/// The reasons of numbered snapshots start with one of these, and no other log's does.
const BY_RULE: &str = "by rule ";
const BY_HAND: &str = "by hand";

/// A snapshot on disk.
#[derive(Clone, Debug)]
pub struct Saved {
    /// Where it is.
    pub path: PathBuf,
    /// Why it was taken.
    pub reason: String,
    /// How many slow calls share it; 0 if it was taken by hand.
    pub triggers: usize,
    /// How many of them have lost their start.
    pub cut_short: usize,
}

/// What a watcher did.
#[derive(Debug, Default)]
pub struct Outcome {
    /// In the order of their numbers.
    pub saved: Vec<Saved>,
    /// Slow calls that are in no snapshot's list.
    pub missed_triggers: u64,
    /// Whether the limit on the number of snapshots was reached.
    pub is_out_of_snapshots: bool,
    /// Whether a snapshot did not fit in the limit on their bytes.
    pub is_out_of_bytes: bool,
}

pub struct Series {
    ring: Ring<'static>,
    clock: Clock,
    rules: Vec<Rule>,
    /// Its limits are what is left of them.
    settings: SnapshotSettings,
    number: u64,
    tell: Option<fn(&str)>,
    outcome: Outcome,
}

impl Series {
    pub fn new(
        ring: Ring<'static>,
        clock: Clock,
        settings: SnapshotSettings,
        tell: fn(&str),
    ) -> Self {
        let rules = Settings::from_text(&ring.settings_text()).rules;
        let mut series = Self {
            ring,
            clock,
            rules,
            settings,
            number: 1,
            tell: Some(tell),
            outcome: Outcome::default(),
        };
        series.check_limits();
        series
    }

    fn check_limits(&mut self) -> bool {
        self.outcome.is_out_of_snapshots = self.settings.max_count == 0;
        let is_within = !self.outcome.is_out_of_snapshots && !self.outcome.is_out_of_bytes;
        if !is_within {
            self.ring.close_triggers();
        }
        is_within
    }

    pub fn save(&mut self, slow: &SlowCalls) {
        let bytes = self.check_limits().then(|| {
            // A failure counts too, or a full disk would be tried for ever.
            self.settings.max_count -= 1;
            self.write(self.reason(slow), slow, self.settings.max_bytes)
        });
        match bytes.flatten() {
            Some(bytes) => self.settings.max_bytes = self.settings.max_bytes.saturating_sub(bytes),
            None => self.ring.count_missed_triggers(slow.calls.len() as u64),
        }
        self.check_limits();
    }

    /// The limits do not apply: they are there for rules that fire too often.
    pub fn save_by_hand(&mut self) {
        self.write(BY_HAND.into(), &SlowCalls::default(), u64::MAX);
    }

    fn reason(&self, slow: &SlowCalls) -> String {
        let slowest = slow.calls.iter().max_by_key(|call| call.ticks());
        slowest.map_or(BY_RULE.into(), |call| {
            let rule = self
                .rules
                .get(call.trigger.rule as usize)
                .map(Rule::to_string)
                .unwrap_or_default();
            let took = self.ring.calibration().duration(call.ticks());
            match slow.calls.len() {
                1 => format!("{BY_RULE}{rule}: a call took {took:.1?}"),
                count => format!("{BY_RULE}{rule}: the slowest of {count} calls took {took:.1?}"),
            }
            .replace('µ', "u")
        })
    }

    /// Returns the snapshot's size.
    fn write(&mut self, reason: String, slow: &SlowCalls, room: u64) -> Option<u64> {
        // Whatever has such a name by now is somebody else's.
        while numbered(&self.settings.path, self.number)
            .symlink_metadata()
            .is_ok()
        {
            self.number += 1;
        }
        let path = numbered(&self.settings.path, self.number);
        snapshot::tend(&self.ring, self.clock);
        let request = Request::new(&reason)
            .of_live_process()
            .for_calls(slow)
            .within(room);
        match snapshot::write_file(&self.ring, &request, &path) {
            Ok(_) => {
                let bytes = fs::metadata(&path).map_or(0, |found| found.len());
                let cut_short = slow.calls.iter().filter(|call| call.is_cut_short).count();
                self.outcome.saved.push(Saved {
                    path,
                    reason,
                    triggers: slow.calls.len(),
                    cut_short,
                });
                self.number += 1;
                return Some(bytes);
            }
            Err(error)
                if error.kind() == ErrorKind::QuotaExceeded && error.raw_os_error().is_none() =>
            {
                self.outcome.is_out_of_bytes = true;
            }
            Err(error) => {
                if let Some(tell) = self.tell.take() {
                    tell(&format!(
                        "cannot write the snapshot {}: {error}",
                        path.display()
                    ));
                }
            }
        }
        None
    }

    pub fn finish(self) -> Outcome {
        Outcome {
            missed_triggers: self.ring.missed_triggers(),
            ..self.outcome
        }
    }
}

/// `run.1.fdr` for `run.fdr`.
fn numbered(log: &Path, number: u64) -> PathBuf {
    let mut extension = OsString::from(format!("{number}."));
    extension.push(log.extension().unwrap_or("fdr".as_ref()));
    log.with_extension(extension)
}

/// Adds `.old` to the names of the snapshots that an earlier run left beside `log`, in place of
/// those from the run before that. Returns how many there were.
pub fn set_aside_earlier(log: &Path) -> usize {
    let is_of_log = |path: &Path| {
        let number = path
            .with_extension("")
            .extension()?
            .to_str()?
            .parse()
            .ok()?;
        Some(numbered(log, number).file_name() == path.file_name())
    };
    let folder = log
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(".".as_ref());
    let (mut earlier, mut older) = (Vec::new(), Vec::new());
    for path in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        let (name, list) = match path.extension() {
            Some(extension) if extension == "old" => (path.with_extension(""), &mut older),
            _ => (path.clone(), &mut earlier),
        };
        if is_of_log(&name) == Some(true) && is_numbered_snapshot(&path) == Some(true) {
            list.push(path);
        }
    }
    if !earlier.is_empty() {
        older.iter().for_each(|path| _ = fs::remove_file(path));
    }
    earlier
        .iter()
        .filter(|path| fs::rename(path, path.with_added_extension("old")).is_ok())
        .count()
}

fn is_numbered_snapshot(path: &Path) -> Option<bool> {
    let mut head = Vec::new();
    path.is_file()
        .then(|| File::open(path)?.take(8192).read_to_end(&mut head))?
        .ok()?;
    let mut rest = head.get(Header::SIZE..)?;
    loop {
        let record = Record::parse(rest, 0, 5).ok()?;
        if let Record::CustomEvent { payload, .. } = record
            && let Some(Ok(Extension::LogStart { reason, .. })) = Extension::parse(payload)
        {
            return Some(
                [BY_RULE, BY_HAND]
                    .iter()
                    .any(|start| reason.starts_with(start.as_bytes())),
            );
        }
        rest = rest.get(record.size()..)?;
    }
}
