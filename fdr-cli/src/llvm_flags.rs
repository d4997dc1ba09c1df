//! Rewrites `llvm-xray`'s spellings of flags into clap's.
//!
//! The rewriting reads clap's own definitions, so a new command or flag needs nothing here. It
//! needs a long name, and an alias wherever `llvm-xray` has another one.

use std::ffi::{OsStr, OsString};

use clap::{Arg, Command};
use clap_lex::OsStrExt;

/// Flags of every LLVM tool that mean `--help` here.
const HELP: [&str; 3] = ["help-hidden", "help-list", "help-list-hidden"];
/// Flags of every LLVM tool that change nothing in `llvm-xray`.
const IGNORED: [&str; 3] = ["color", "print-options", "print-all-options"];

/// Returns `words`, a whole command line, with each flag as `--long` or `--long=value`.
///
/// What it does not understand it passes on, for clap to explain.
pub fn translate(mut root: Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    root.build();
    let mut command = &root;
    let mut words = words.into_iter();
    let mut line: Vec<OsString> = words.next().into_iter().collect();
    while let Some(word) = words.next() {
        if word == "--" {
            line.push(word);
            line.extend(words);
            break;
        }
        // `-h` gives a shorter text than `--help`.
        if word == "-" || word == "-h" || !word.starts_with("-") {
            // From a program's name on, the words are the program's.
            if word != "-h" && command.get_arguments().any(Arg::is_trailing_var_arg_set) {
                line.extend(["--".into(), word].into_iter().chain(words));
                break;
            }
            command = command.find_subcommand(&word).unwrap_or(command);
            line.push(word);
            continue;
        }
        match flags_in(command, &word) {
            Some(flags) => {
                for (flag, value) in flags {
                    push_flag(&mut line, flag, value, &mut words);
                }
            }
            None => line.push(as_long(&word)),
        }
    }
    line
}

/// The flags that one word stands for, each with its value if the word holds one.
fn flags_in<'a>(
    command: &'a Command,
    word: &'a OsStr,
) -> Option<Vec<(&'a Arg, Option<&'a OsStr>)>> {
    let (dashed, value) = match word.split_once("=") {
        Some((dashed, value)) => (dashed, Some(value)),
        None => (word, None),
    };
    let dashed = dashed.to_str()?;
    let name = dashed.strip_prefix("--").or(dashed.strip_prefix('-'))?;
    let name = if HELP.contains(&name) { "help" } else { name };
    if let Some(flag) = find(command, name) {
        return Some(vec![(flag, value)]);
    }
    if IGNORED.contains(&name) {
        return Some(Vec::new());
    }
    if dashed.starts_with("--") || name.is_empty() {
        return None;
    }
    let mut group = Vec::new();
    for (at, letter) in name.char_indices() {
        let (letter, rest) = name[at..].split_at(letter.len_utf8());
        let flag = find(command, letter)?;
        if rest.is_empty() {
            group.push((flag, value));
        } else if is_switch(flag) {
            group.push((flag, None));
        } else {
            group.push((flag, Some(OsStr::new(rest))));
            return (value.is_none() && may_be_attached(flag, rest)).then_some(group);
        }
    }
    Some(group)
}

fn find<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    let letter = name.parse::<char>().ok();
    command.get_arguments().find(|flag| {
        flag.get_long() == Some(name)
            || flag
                .get_all_aliases()
                .is_some_and(|all| all.contains(&name))
            || (letter.is_some() && flag.get_short() == letter)
    })
}

/// Whether the flag is complete without a value.
fn is_switch(flag: &Arg) -> bool {
    flag.get_num_args().is_some_and(|n| n.min_values() == 0)
}

/// Allows `-j2` and `-fjson`, but keeps the typo `-outptu` from writing a file named `utptu`.
fn may_be_attached(flag: &Arg, value: &str) -> bool {
    let choices = flag.get_possible_values();
    value.bytes().all(|byte| byte.is_ascii_digit())
        || choices.iter().any(|choice| choice.matches(value, false))
}

fn push_flag(
    line: &mut Vec<OsString>,
    flag: &Arg,
    value: Option<&OsStr>,
    rest: &mut impl Iterator<Item = OsString>,
) {
    let mut word = OsString::from(match (flag.get_long(), flag.get_short()) {
        (Some(long), _) => format!("--{long}"),
        (None, short) => format!("-{}", short.unwrap_or_default()),
    });
    let value = if is_switch(flag) {
        match (value.and_then(truth), flag.get_action().takes_values()) {
            (Some(on), true) => Some(on.to_string().into()),
            (Some(true), false) => None,
            (Some(false), false) => return line.retain(|earlier| *earlier != word),
            (None, _) => value.map(OsStr::to_owned),
        }
    } else {
        value.map(OsStr::to_owned).or_else(|| rest.next())
    };
    if let Some(value) = value {
        word.push("=");
        word.push(value);
    }
    line.push(word);
}

fn truth(value: &OsStr) -> Option<bool> {
    match value.to_str()? {
        "" | "true" | "True" | "TRUE" | "1" => Some(true),
        "false" | "False" | "FALSE" | "0" => Some(false),
        _ => None,
    }
}

/// Gives an unknown `-word` a second dash, so that clap suggests a flag and does not split it.
fn as_long(word: &OsStr) -> OsString {
    let is_short = word.len() <= 2;
    let mut long = OsString::from(if is_short || word.starts_with("--") {
        ""
    } else {
        "-"
    });
    long.push(word);
    long
}

#[cfg(test)]
mod tests {
    use clap::{ArgAction, arg};

    use super::*;

    fn translated(line: &str) -> String {
        let account = Command::new("account").args([
            arg!(-k - -"keep-going"),
            arg!(-d - -deduce),
            arg!(-p --top <N>),
            arg!(-o --output <FILE>),
            arg!(-f --format <F>).value_parser(["text", "csv"]),
            arg!(--"instr-map-1" <FILE>).alias("m1"),
            arg!(-s - -sort[B]).action(ArgAction::Set),
        ]);
        let words = format!("fdr account {line}");
        let root = Command::new("fdr").subcommand(account);
        let line = translate(root, words.split(' ').map(OsString::from));
        line[2..].join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn each_spelling_becomes_a_long_flag() {
        for (given, wanted) in [
            (
                "-top 3 --top 4 -p=5 --p 6",
                "--top=3 --top=4 --top=5 --top=6",
            ),
            ("-p -1 -o -k", "--top=-1 --output=-k"),
            ("-o=a=b -m1 x", "--output=a=b --instr-map-1=x"),
            ("-kd log", "--keep-going --deduce log"),
            ("-kdp 3", "--keep-going --deduce --top=3"),
            ("-p3 -fcsv", "--top=3 --format=csv"),
            ("-sort log", "--sort log"),
            ("-s=0 -sort=TRUE", "--sort=false --sort=true"),
            ("-k -d=1 -keep-going=false", "--deduce"),
            ("-color --print-all-options -help-list", "--help"),
        ] {
            assert_eq!(translated(given), wanted);
        }
    }

    #[test]
    fn the_rest_is_left_to_clap() {
        assert_eq!(translated("- -- -k"), "- -- -k");
        assert_eq!(translated("-outptu -x -é"), "--outptu -x --é");
        assert_eq!(translated("-k=maybe -p"), "--keep-going=maybe --top");
    }
}
