//! The file that carries the choice of functions over to the next start.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use super::policy::Profile;
use fdr_ring::snapshot::write_whole;

const MAGIC: &str = "fdr-choice";
const VERSION: &str = "1";
const LEGEND: &str =
    "# Off for the overhead budget: calls per second, nanoseconds per call, function";
/// Calls per second, for each event per nanosecond.
const CALLS_PER_SECOND: f64 = 0.5e9;
/// No number in the file is larger.
const MAX_NUMBER: f64 = 1e15;
const MAX_BYTES: u64 = 256 << 20;

/// The functions that are off, by name.
pub type Choice = BTreeMap<String, Profile>;

/// A file that does not exist yet holds nothing.
pub fn load(path: &Path) -> io::Result<Choice> {
    let invalid = |why: String| io::Error::new(ErrorKind::InvalidData, why);
    match std::fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Choice::new()),
        Err(error) => Err(error),
        Ok(found) if !found.is_file() => Err(invalid("it is not a regular file".into())),
        Ok(found) if found.len() > MAX_BYTES => Err(invalid("it is too large for one".into())),
        Ok(_) => parse(&String::from_utf8_lossy(&std::fs::read(path)?)).map_err(invalid),
    }
}

/// Replaces the file in one step.
pub fn save(path: &Path, choice: &Choice) -> io::Result<()> {
    let text = to_text(choice);
    write_whole(path, |mut file, room| {
        if text.len() as u64 > room {
            return Err(ErrorKind::FileTooLarge.into());
        }
        file.write_all(text.as_bytes())
    })
}

/// What the file holds. A name that does not fit on a line is left out.
pub fn to_text(choice: &Choice) -> String {
    let mut text = format!("{MAGIC} {VERSION}\n{LEGEND}\n");
    let fits_a_line = |name: &str| !name.is_empty() && !name.contains(char::is_control);
    for (name, profile) in choice.iter().filter(|(name, _)| fits_a_line(name)) {
        let [calls, duration] =
            [profile.rate * CALLS_PER_SECOND, profile.duration].map(|it| it.min(MAX_NUMBER));
        let _ = writeln!(text, "{calls:.0} {duration:.0} {name}");
    }
    text
}

/// Reads what the file holds, or says what is wrong with it.
pub fn parse(text: &str) -> Result<Choice, String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let mut lines = (lines.zip(1..)).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    match lines.next().map(|(line, _)| first_word(line)) {
        None | Some((MAGIC, VERSION)) => {}
        Some((MAGIC, other)) if other.parse::<u32>().is_ok() => {
            return Err(format!("it is of version {other}, which needs a later fdr"));
        }
        _ => {
            return Err(format!(
                "it is not UTF-8 text that begins with `{MAGIC} {VERSION}`; name another file"
            ));
        }
    }
    lines
        .map(|(line, number)| {
            entry(line).ok_or_else(|| {
                format!("line {number} is not two numbers and a function's name; mend or delete it")
            })
        })
        .collect()
}

fn entry(line: &str) -> Option<(String, Profile)> {
    let number = |word: &str| (word.parse().ok()).filter(|it| (0.0..=MAX_NUMBER).contains(it));
    let (calls, rest) = first_word(line);
    let (duration, name) = first_word(rest);
    let profile = Profile {
        rate: number(calls)? / CALLS_PER_SECOND,
        duration: number(duration)?,
    };
    (!name.is_empty() && !name.contains(char::is_control)).then(|| (name.into(), profile))
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_reads_back_also_after_an_editor() {
        let profile = |rate, duration| Profile { rate, duration };
        let choice = Choice::from([
            ("Key::operator<(Key const&)".into(), profile(0.25, 12.0)),
            ("größe # 2".into(), profile(0.0, MAX_NUMBER)),
        ]);
        let text = to_text(&choice);
        assert!(text.contains("\n125000000 12 Key::operator<(Key const&)\n"));
        let edited = [
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            text.replace(" 12 ", "\t12  ").replace('\n', " \n\n"),
            text.trim_end().into(),
        ];
        for text in edited.iter().chain([&text]) {
            assert_eq!(parse(text).as_ref(), Ok(&choice), "{text:?}");
        }
        assert_eq!(parse(""), Ok(Choice::new()));
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (text, cause) in [
            ("int main() {}", "begins with `fdr-choice 1`"),
            ("fdr-choice 2\nnew", "version 2"),
            ("fdr-choice 1\n\n1 2", "line 3"),
            ("fdr-choice 1\nNaN 2 f", "line 2"),
            ("fdr-choice 1\n1 -2 f", "line 2"),
            ("fdr-choice 1\n1 2 f\r3 4 g", "line 2"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text:?}");
        }
    }

    #[test]
    fn any_choice_that_parses_keeps_its_names_when_saved() {
        const PIECES: [&str; 10] = [
            "1 ", "2e9 ", "0.5\t", "1e99 ", "f", "#", " ", "é", "\r", "\n",
        ];
        let mut random = fastrand::Rng::with_seed(8);
        let mut names = 0;
        for _ in 0..5000 {
            let line = [(); 6].map(|()| PIECES[random.usize(..PIECES.len())]);
            if let Ok(choice) = parse(&format!("fdr-choice 1\n{}", line.concat())) {
                let again = parse(&to_text(&choice)).unwrap();
                assert!(again.keys().eq(choice.keys()), "{line:?}");
                names += choice.len();
            }
        }
        assert!(names > 100, "{names}");
    }
}
