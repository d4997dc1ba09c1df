//! Carries out the commands of `fdr ctl`, in whichever process is the supervisor.

use std::fmt;
use std::str::FromStr;

use fdr_ring::pattern::{Pattern, Rule};
use fdr_ring::toggles::Reason;
use fdr_ring::{Flags, FunctionFlags, Ring, Settings};

use crate::enable_table::EnableTable;
use crate::names::{Matcher, Names};

/// What a recorder can be told. As text, it is a verb and a line for each pattern or rule.
#[derive(Clone, Debug)]
pub enum Command {
    /// Asks for the budget's status.
    Status,
    /// Switches every function off.
    Pause,
    /// Ends a pause.
    Resume,
    /// Replaces the patterns of the last such command.
    Only(Vec<Pattern>),
    /// Replaces the patterns of the last such command.
    Skip(Vec<Pattern>),
    /// Adds rules.
    When(Vec<Rule>),
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn lines(
            f: &mut fmt::Formatter<'_>,
            verb: &str,
            lines: &[impl fmt::Display],
        ) -> fmt::Result {
            f.write_str(verb)?;
            lines.iter().try_for_each(|line| write!(f, "\n{line}"))
        }
        match self {
            Self::Status => f.write_str("status"),
            Self::Pause => f.write_str("pause"),
            Self::Resume => f.write_str("resume"),
            Self::Only(patterns) => lines(f, "only", patterns),
            Self::Skip(patterns) => lines(f, "skip", patterns),
            Self::When(rules) => lines(f, "when", rules),
        }
    }
}

impl FromStr for Command {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut lines = text.lines();
        Ok(match lines.next().unwrap_or_default() {
            "status" => Self::Status,
            "pause" => Self::Pause,
            "resume" => Self::Resume,
            "only" => Self::Only(lines.map(str::parse).collect::<Result<_, _>>()?),
            "skip" => Self::Skip(lines.map(str::parse).collect::<Result<_, _>>()?),
            "when" => Self::When(lines.map(str::parse).collect::<Result<_, _>>()?),
            _ => return Err("the recorder is too old for this command"),
        })
    }
}

impl Command {
    /// Returns once it holds in every process, with warnings for the user.
    pub(crate) fn apply(
        self,
        ring: &Ring,
        names: &Names,
        table: &mut EnableTable,
    ) -> Result<Vec<String>, String> {
        let (mut settings, flags) = (ring.settings(), table.flags());
        let new = match self {
            Self::Status => return Ok(Vec::new()),
            _ if settings.refuses_control => {
                return Err("it was started without live control".into());
            }
            Self::Pause | Self::Resume => {
                table.set_paused(matches!(self, Self::Pause));
                return Ok(table.settle_everywhere().into_iter().collect());
            }
            Self::Only(patterns) => {
                settings.later_only.clone_from(&patterns);
                patterns
            }
            Self::Skip(patterns) => {
                settings.later_skip.clone_from(&patterns);
                patterns
            }
            Self::When(rules) => {
                settings.rules.extend(rules.iter().cloned());
                rules.into_iter().map(|rule| rule.pattern).collect()
            }
        };
        settings.check().map_err(|error| error.to_string())?;
        // Before the names are read: a function that is named later applies the patterns by itself.
        if !ring.set_settings(&settings) {
            return Err("the ring has no room for more patterns and rules".into());
        }
        let beyond = update_flags(&settings, names, table);
        let unmatched = names.unmatched(new.iter(), |id| !is_excluded(flags, id));
        let unmatched = (unmatched.iter()).map(|it| {
            format!("`{it}` matches no function so far, or only ones that the start left out")
        });
        let beyond = (beyond > 0)
            .then(|| format!("functions whose ids are too high to be switched: {beyond}"));
        Ok(unmatched
            .chain(beyond)
            .chain(table.settle_everywhere())
            .collect())
    }
}

fn is_excluded(flags: Flags, id: u32) -> bool {
    (flags.get(id)).is_some_and(|flags| flags.has(FunctionFlags::EXCLUDED))
}

/// Makes the flags agree with the patterns. Returns for how many functions they cannot.
fn update_flags(settings: &Settings, names: &Names, table: &mut EnableTable) -> usize {
    let (matcher, flags) = (Matcher::new(settings), table.flags());
    let (mut on, mut off, mut beyond) = (Vec::new(), Vec::new(), 0);
    names.for_each(|id, raw| {
        if !is_excluded(flags, id) {
            let chosen = matcher.flags_of(flags, raw);
            beyond += usize::from(!flags.update(id, FunctionFlags::RULE, chosen) && chosen.0 != 0);
            if chosen.has(FunctionFlags::REQUEST) {
                &mut off
            } else {
                &mut on
            }
            .push(id);
        }
    });
    table.set(Reason::Request, &off, false);
    table.set(Reason::Request, &on, true);
    beyond
}
