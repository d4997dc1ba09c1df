//! `fdr manual`: the manual pages, made from the same definitions as `--help`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Arg, Args, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::Cli;
use crate::guard::Guard;
use crate::output::OutputFlags;

const EXIT_STATUSES: [(&str, &str); 3] = [
    ("0", "There is a result, even if from a damaged log."),
    ("1", "There is none, or there was a warning under --strict."),
    ("2", "The command line is wrong."),
];

/// The flags of `fdr manual`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr manual ~/.local/share/man/man1")]
pub struct Manual {
    /// Where fdr.1 and a page for each command go; it is made if it is missing
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
}

impl Manual {
    pub fn run(&self, guard: &Guard) -> Result<()> {
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot make the folder {}", self.folder.display()))?;
        let mut root = with_aliases(Cli::command()).disable_help_subcommand(true);
        root.build();
        write_pages(&root, None, &self.folder, guard)
    }
}

/// Adds each flag's other llvm_flagss to its help, since `clap_mangen` shows none.
fn with_aliases(command: Command) -> Command {
    let extend = |flag: Arg| {
        let aliases = flag.get_all_aliases().unwrap_or_default();
        match flag.get_long_help().or(flag.get_help()) {
            Some(help) if !aliases.is_empty() => {
                let help = format!("{help} [also: --{}]", aliases.join(", --"));
                flag.long_help(help)
            }
            _ => flag,
        }
    };
    command.mut_args(extend).mut_subcommands(with_aliases)
}

fn write_pages(
    command: &Command,
    parent: Option<&str>,
    folder: &Path,
    guard: &Guard,
) -> Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    let output = OutputFlags::to(&folder.join(format!("{name}.1"))).open(guard, [])?;
    output.write(|out| Ok(write_page(command, name, parent, out)?))?;
    (command.get_subcommands()).try_for_each(|child| write_pages(child, Some(name), folder, guard))
}

fn write_page(
    command: &Command,
    name: &str,
    parent: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    let man = Man::new(command.clone())
        .title(name.to_uppercase())
        // No date, so that a build gives the same pages on any day. `roff` does not quote an empty field.
        .date(r#""""#)
        .source(concat!("fdr ", env!("CARGO_PKG_VERSION")));
    let (examples, notes) = split_after_help(command);
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_description_section(out)?;
    let mut description = Roff::new();
    let aliases = (command.get_all_aliases()).map(|alias| format!("It is also called {alias}."));
    for note in notes.into_iter().chain(aliases) {
        description.control("PP", []).text([roman(note)]);
    }
    description.to_writer(out)?;
    if command.has_subcommands() {
        man.render_subcommands_section(out)?;
    }
    man.render_options_section(out)?;
    closing_sections(&examples, parent).to_writer(out)
}

fn closing_sections(examples: &[String], parent: Option<&str>) -> Roff {
    let mut page = Roff::new();
    page.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in examples {
        page.text([roman(example)]);
    }
    page.control("fi", []);
    if let Some(parent) = parent {
        page.control("SH", ["SEE ALSO"]);
        page.text([bold(parent), roman("(1)")]);
    } else {
        page.control("SH", ["EXIT STATUS"]);
        for (status, meaning) in EXIT_STATUSES {
            page.control("TP", []).text([bold(status)]);
            page.text([roman(meaning)]);
        }
        page.control("PP", []);
        page.text([roman("fdr record passes on its program's status.")]);
    }
    page
}

/// The examples that close a command's help, a line each, and the other paragraphs there.
fn split_after_help(command: &Command) -> (Vec<String>, Vec<String>) {
    let text = command.get_after_help().map(ToString::to_string);
    let (mut examples, mut notes) = (Vec::new(), Vec::new());
    for paragraph in text.iter().flat_map(|text| text.split("\n\n")) {
        match paragraph.split_once('\n') {
            Some(("Example:" | "Examples:", lines)) => {
                examples.extend(lines.lines().map(|line| line.trim().to_owned()));
            }
            _ => notes.push(paragraph.to_owned()),
        }
    }
    (examples, notes)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::ffi::OsString;

    use super::*;
    use crate::llvm_flags;

    /// The names of the commands that an example runs, from `fdr` down.
    fn parse(example: &str) -> Vec<String> {
        let words = shlex::split(example).unwrap();
        assert_eq!(words[0], "fdr", "{example}");
        let words = words
            .into_iter()
            .take_while(|word| word != "|" && word != ">");
        let line = llvm_flags::translate(Cli::command(), words.map(OsString::from));
        let matches = (Cli::command().try_get_matches_from(line))
            .unwrap_or_else(|error| panic!("{example}: {error}"));
        std::iter::successors(Some(("fdr", &matches)), |(_, matches)| matches.subcommand())
            .map(|(name, _)| name.to_owned())
            .collect()
    }

    fn check(command: &Command, parents: &[String]) {
        let path = [parents, &[command.get_name().to_owned()]].concat();
        let (examples, _) = split_after_help(command);
        assert!(!examples.is_empty(), "{path:?} has no example");
        for example in examples {
            assert!(parse(&example).starts_with(&path), "{path:?}: {example}");
        }
        for child in command.get_subcommands() {
            check(child, &path);
        }
    }

    #[test]
    fn every_command_has_examples_of_itself_that_parse() {
        check(&Cli::command(), &[]);
    }
}
