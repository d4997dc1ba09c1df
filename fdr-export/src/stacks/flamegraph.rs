//! Flame graphs, which inferno draws.
//!
//! inferno holds all its input, so it gets only the frames that are wide enough to be drawn.

use std::io::{self, Write};

use fdr_analysis::tree::{Amount, Profile, Subject};
use fdr_indexer::Warning;
use inferno::flamegraph::color::{BasicPalette, Palette};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};

use super::folded::printable;
use super::{OFF_REMARK, cut_at, thread_frame, weight};

/// The narrowest frame is 1/10,000 of the whole, or up to 1/625 if the picture would be too large.
const FINEST: u64 = 10_000;
const COARSEST: u64 = 625;
/// More would make a browser crawl.
const MAX_FRAMES: usize = 50_000;
const MAX_TEXT_BYTES: usize = 32 << 20;
/// inferno adds and subtracts amounts unchecked, and those of a damaged log may have any size.
const MAX_SUM: u64 = i64::MAX as u64;

/// Two Unicode noncharacters protect names from inferno's parser, and are removed from its SVG. Between two
/// `EDGE`s, a name is never read as a count, a comment or an annotation.
const EDGE: char = '\u{fdd0}';
const SEMICOLON: &str = "\u{fdd1}";

pub(super) fn write(
    profile: &Profile<'_>,
    max_depth: usize,
    out: &mut impl Write,
) -> io::Result<Vec<Warning>> {
    let (graph, warning) = FlameGraph::of(profile, max_depth);
    let (what, unit) = match profile.subject() {
        Subject::Calls => ("Time in calls", "ns"),
        Subject::Allocations => ("Allocated bytes", "bytes"),
        Subject::Waits => ("Time in waits", "ns"),
        Subject::Faults => ("Page faults", "faults"),
        Subject::Backtraces => ("Backtraces", "samples"),
        _ => ("Samples", "samples"),
    };
    let mut options = Options::default();
    options.title = format!("{what}: {}", profile.logs().logs()[0].name());
    options.count_name = unit.into();
    options.subtitle = profile.includes_off().then(|| OFF_REMARK.into());
    match profile.subject() {
        Subject::Allocations => options.colors = Palette::Basic(BasicPalette::Mem),
        Subject::Waits => options.colors = Palette::Basic(BasicPalette::Io),
        _ => {}
    }
    graph.draw(options, None, out)?;
    Ok(Vec::from_iter(warning))
}

/// A box in the picture.
pub(super) struct Frame {
    pub parent: usize,
    /// `None` for the whole, a thread, and the outermost frames that are too narrow.
    pub function: Option<u32>,
    pub total: u64,
    /// What no frame above it covers.
    pub own: u64,
    /// The length of its stack's text.
    text_bytes: usize,
    name: String,
}

/// The frames to draw, each directly before those above it. The first is the whole.
pub(super) struct FlameGraph {
    pub frames: Vec<Frame>,
    text_bytes: usize,
    is_cut: bool,
}

impl FlameGraph {
    /// A picture that is too large loses its narrowest frames first, and then its highest.
    pub(super) fn of(profile: &Profile<'_>, mut max_depth: usize) -> (Self, Option<Warning>) {
        let (mut parts, mut remedy) = (FINEST, "`fdr convert --max-depth` sets the limit");
        loop {
            if let Some(graph) = Self::within(profile, parts, max_depth) {
                let warning = graph.is_cut.then(|| cut_at(max_depth, remedy));
                return (graph, warning);
            } else if parts > COARSEST {
                parts /= 2;
            } else {
                max_depth /= 2;
                remedy = "more is too large for a browser; cut the log with --function, or use -f folded";
            }
        }
    }

    fn within(profile: &Profile<'_>, parts: u64, max_depth: usize) -> Option<Self> {
        let size = |amount: Amount| weight(profile.subject(), amount.count, amount.value);
        let total = size(profile.total());
        let least = total.div_ceil(parts).max(1);
        let whole = Frame {
            parent: 0,
            function: None,
            total,
            own: total,
            text_bytes: 0,
            name: String::new(),
        };
        let mut graph = Self {
            frames: vec![whole],
            text_bytes: 0,
            is_cut: false,
        };
        for (thread, mut walker) in profile.walk_threads() {
            let total = size(walker.amount());
            let mut path = vec![match thread {
                None => 0,
                Some(_) if total < least => continue,
                Some(thread) => graph.add(0, None, &thread_frame(profile, thread), total),
            }];
            walker.down();
            while let depth @ 1.. = walker.depth() {
                let total = size(walker.amount());
                if total < least || depth > max_depth {
                    graph.is_cut |= total >= least;
                    // The later siblings are no larger.
                    walker.up();
                    walker.skip_branch();
                    continue;
                }
                path.truncate(depth);
                path.push(graph.add(
                    path[depth - 1],
                    walker.function(),
                    &walker.display_name(),
                    total,
                ));
                if graph.frames.len() > MAX_FRAMES || graph.text_bytes > MAX_TEXT_BYTES {
                    return None;
                }
                if !walker.down() {
                    walker.skip_branch();
                }
            }
        }
        // inferno takes the whole for the sum of the stacks.
        if let rest @ 1.. = graph.frames[0].own {
            graph.add(0, None, "[other]", rest);
        }
        Some(graph)
    }

    fn add(&mut self, parent: usize, function: Option<u32>, name: &str, total: u64) -> usize {
        let name = format!("{EDGE}{}{EDGE}", printable(name).replace(';', SEMICOLON));
        let below = &mut self.frames[parent];
        below.own = below.own.saturating_sub(total);
        let text_bytes = below.text_bytes + name.len() + 1;
        self.text_bytes += text_bytes;
        self.frames.push(Frame {
            parent,
            function,
            total,
            own: total,
            text_bytes,
            name,
        });
        self.frames.len() - 1
    }

    /// If `before` gives each frame's earlier self amount, colours show the change.
    pub(super) fn draw(
        &self,
        mut options: Options<'_>,
        before: Option<&[u64]>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.frames.len() == 1 {
            return out.write_all(EMPTY.as_bytes());
        }
        let (mut lines, mut stack, mut room) = (Vec::new(), String::new(), MAX_SUM);
        for (index, frame) in self.frames.iter().enumerate().skip(1) {
            stack.truncate(self.frames[frame.parent].text_bytes);
            stack.push_str(&frame.name);
            let own = frame.own.min(room);
            room -= own;
            lines.push(match before {
                Some(before) => format!("{stack} {} {own}", before[index].min(MAX_SUM)),
                None => format!("{stack} {own}"),
            });
            stack.push(';');
        }
        options.title = printable(&options.title);
        options.subtitle = options.subtitle.as_deref().map(printable);
        options.text_truncate_direction = TextTruncateDirection::Right;
        (options.deterministic, options.min_width) = (true, 0.0);
        // This mode keeps the lines' order, but reverses it.
        options.flame_chart = true;
        let mut svg = Vec::new();
        let backwards = lines.iter().rev().map(String::as_str);
        from_lines(&mut options, backwards, &mut svg)?;
        let svg = String::from_utf8_lossy(&svg).replace(EDGE, "");
        out.write_all(svg.replace(SEMICOLON, ";").as_bytes())
    }
}

/// inferno takes a lack of stacks for an error.
const EMPTY: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60">
<text x="50%" y="35" text-anchor="middle" font-family="monospace">There are no stacks to draw.</text>
</svg>
"#;

#[cfg(test)]
mod tests {
    use fdr_format::{Header, LogBuilder};
    use fdr_indexer::Log;

    use crate::{Format, Options, StackFormat};

    #[test]
    fn amounts_whose_sum_overflows_are_drawn() {
        let mut builder = LogBuilder::new(Header::fdr(5, 1, 4096));
        builder.begin_block(1, 1, 0);
        for id in [1, 2, 3].repeat(400) {
            builder.enter(id, 0).exit(id, 50_000_000);
        }
        let log = Log::from_bytes("slow clock", builder.finish()).unwrap();
        let (format, mut svg) = (Format::Stacks(StackFormat::Flamegraph), Vec::new());
        crate::write(&log, format, &Options::default(), &mut svg).unwrap();
        let svg = String::from_utf8(svg).unwrap();
        assert!(svg.contains("all (9,223,372,036,854,77"), "{svg}");
    }
}
