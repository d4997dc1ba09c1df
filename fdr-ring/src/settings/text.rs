//! The settings as the ring holds them: a line for each, with its name, a space and its value.

use std::fmt::{Display, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::{CpuSampling, List, Settings};

impl List {
    /// The list and the pattern in a line of the settings, after so many `rules`. It allocates nothing.
    #[cfg(any(test, feature = "record"))]
    pub(crate) fn of_line(line: &str, rules: usize) -> Option<(Self, &str)> {
        Some(match line.split_once(' ')? {
            ("only", pattern) => (Self::Only, pattern),
            ("skip", pattern) => (Self::Skip, pattern),
            ("later-only", pattern) => (Self::LaterOnly, pattern),
            ("later-skip", pattern) => (Self::LaterSkip, pattern),
            ("when", rule) => (Self::Rule(rules), rule.rsplit_once('>')?.0),
            _ => return None,
        })
    }
}

impl Settings {
    /// What [`Self::from_text`] reads.
    pub fn to_text(&self) -> String {
        fn add(text: &mut String, name: &str, values: impl IntoIterator<Item = impl Display>) {
            (values.into_iter()).for_each(|value| _ = writeln!(text, "{name} {value}"));
        }
        let (mut text, snapshots) = (String::new(), &self.snapshots);
        for (name, patterns) in [
            ("only", &self.only),
            ("skip", &self.skip),
            ("later-only", &self.later_only),
            ("later-skip", &self.later_skip),
            ("keep", &self.keep),
        ] {
            add(&mut text, name, patterns);
        }
        add(&mut text, "when", &self.rules);
        add(&mut text, "alloc-class", &self.allocation_classes);
        add(&mut text, "overhead", self.overhead_percent);
        let sampling = self.sampling.map(|it| format!("{} {}", it.hz, it.source));
        let name = match self.is_sampled_from_outside {
            true => "sample-outside",
            false => "sample",
        };
        add(&mut text, name, sampling);
        let nanoseconds = self.min_duration.as_nanos().try_into().unwrap_or(u64::MAX);
        for (name, number) in [
            ("min-duration", Some(nanoseconds)),
            ("stack-depth", self.stack_depth.map(|frames| frames as u64)),
            ("alloc", self.allocation_bytes),
            ("max-snapshots", snapshots.max_count),
            ("max-snapshot-bytes", snapshots.max_bytes),
            ("disk-budget", snapshots.disk_budget),
        ] {
            add(&mut text, name, number);
        }
        for (name, is_on) in [
            ("events", self.events),
            ("stream", self.stream),
            ("waits", self.waits),
            ("no-waits", self.no_waits),
            ("no-off-cpu", self.no_off_cpu),
            ("no-sample", self.no_sample),
            ("paused", self.is_paused),
            ("fixed", self.refuses_control),
        ] {
            add(&mut text, name, is_on.then_some(true));
        }
        // A path may hold any byte.
        let path = snapshots.path.as_os_str().as_encoded_bytes().iter();
        let digits: String = path.map(|byte| format!("{byte:02x}")).collect();
        add(&mut text, "snapshot-path", [digits]);
        text
    }

    /// Passes over lines that it does not know, which a later release may have written.
    pub fn from_text(text: &str) -> Self {
        let mut it = Self::default();
        for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            let (number, is_on) = (value.parse::<u64>().ok(), value == "true");
            match name {
                "only" => it.only.extend(value.parse()),
                "skip" => it.skip.extend(value.parse()),
                "later-only" => it.later_only.extend(value.parse()),
                "later-skip" => it.later_skip.extend(value.parse()),
                "keep" => it.keep.extend(value.parse()),
                "when" => it.rules.extend(value.parse()),
                "alloc-class" => it.allocation_classes.push(value.into()),
                "overhead" => it.overhead_percent = value.parse().ok(),
                "sample" | "sample-outside" => {
                    it.is_sampled_from_outside = name != "sample";
                    it.sampling = value.split_once(' ').and_then(|(hz, source)| {
                        let (hz, source) = (hz.parse().ok()?, source.parse().ok()?);
                        Some(CpuSampling { hz, source })
                    })
                }
                "min-duration" => it.min_duration = Duration::from_nanos(number.unwrap_or(0)),
                "stack-depth" => it.stack_depth = value.parse().ok(),
                "alloc" => it.allocation_bytes = number,
                "max-snapshots" => it.snapshots.max_count = number,
                "max-snapshot-bytes" => it.snapshots.max_bytes = number,
                "disk-budget" => it.snapshots.disk_budget = number,
                "events" => it.events = is_on,
                "stream" => it.stream = is_on,
                "waits" => it.waits = is_on,
                "no-waits" => it.no_waits = is_on,
                "no-off-cpu" => it.no_off_cpu = is_on,
                "no-sample" => it.no_sample = is_on,
                "paused" => it.is_paused = is_on,
                "fixed" => it.refuses_control = is_on,
                "snapshot-path" => it.snapshots.path = path_of(value).unwrap_or_default(),
                _ => {}
            }
        }
        it
    }
}

fn path_of(digits: &str) -> Option<PathBuf> {
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    let bytes: Vec<u8> = (0..digits.len())
        .step_by(2)
        .map(byte)
        .collect::<Option<_>>()?;
    #[cfg(unix)]
    return Some(<std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into());
    #[cfg(not(unix))]
    String::from_utf8(bytes).ok().map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::Rule;

    #[test]
    fn settings_read_back_and_later_lines_are_passed_over() {
        let mut settings = Settings {
            only: vec!["app::*".parse().unwrap()],
            later_skip: vec!["pars?".parse().unwrap(), "operator>".parse().unwrap()],
            rules: vec!["operator> > 1ms 500us".parse().unwrap()],
            min_duration: Duration::MAX,
            events: true,
            ..Settings::default()
        };
        (settings.snapshots.path, settings.snapshots.max_count) = ("/a b\n/é".into(), Some(0));
        let again = Settings::from_text(&format!("{}later 1\n", settings.to_text()));
        assert!(again.patterns().eq(settings.patterns()));
        assert_eq!(again.rules[0].limit, Duration::from_micros(1500));
        assert_eq!(again.snapshots, settings.snapshots);
        assert_eq!(again.min_duration, Duration::from_nanos(u64::MAX));
        assert_eq!((again.events, again.stream), (true, false));
    }

    #[test]
    fn any_rule_that_parses_reads_back_from_the_settings() {
        const NAMES: [&str; 9] = ["f", "*", "?", "::", ">", " ", "é", "\n", "\u{2028}"];
        const NUMBERS: [&str; 6] = ["0", "15", " 1.5", "1000000000", "18446744073709551615", "-"];
        const UNITS: [&str; 7] = ["ns", "µs", "ms", "s", "s ", "y", ""];
        let mut random = fastrand::Rng::with_seed(8);
        let mut parsed = 0;
        for _ in 0..5000 {
            let mut any = |pieces: &[&'static str]| pieces[random.usize(..pieces.len())];
            let name = [(); 3].map(|()| any(&NAMES)).concat();
            let limit = [(); 2].map(|()| [any(&NUMBERS), any(&UNITS)].concat());
            let Ok(rule) = format!("{name}>{}", limit.concat()).parse::<Rule>() else {
                continue;
            };
            let settings = Settings {
                rules: vec![rule.clone()],
                ..Settings::default()
            };
            let text = settings.to_text();
            assert_eq!(Settings::from_text(&text).rules, settings.rules);
            let listed = text.lines().find_map(|line| List::of_line(line, 0));
            assert_eq!(listed, Some((List::Rule(0), rule.pattern.as_str())));
            parsed += 1;
        }
        assert!(parsed > 200, "{parsed}");
    }
}
