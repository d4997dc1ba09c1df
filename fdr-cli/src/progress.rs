//! A line on the terminal that shows that long work goes on.
//!
//! It gives bytes and no share, because an analysis may need several passes, and learns how many on the way.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fdr_indexer::Progress;
use fdr_report::text;

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(300);
const INTERVAL: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

struct Line {
    watched: Vec<Progress>,
    is_shown: bool,
    is_stopped: bool,
}

static LINE: Mutex<Line> = Mutex::new(Line {
    watched: Vec::new(),
    is_shown: false,
    is_stopped: false,
});

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows how much of this log has been read, if standard error is a terminal.
pub fn watch(progress: Progress) {
    let mut line = line();
    if line.watched.is_empty() && io::stderr().is_terminal() {
        // Without the thread there is just no line.
        let _ = thread::Builder::new().spawn(draw);
    }
    line.watched.push(progress);
}

/// Takes the line away for good, before anything else is printed.
pub fn stop() {
    let mut line = line();
    line.is_stopped = true;
    if std::mem::take(&mut line.is_shown) {
        let _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
    }
}

fn draw() {
    let start = Instant::now();
    thread::sleep(DELAY);
    loop {
        let mut line = line();
        if line.is_stopped {
            return;
        }
        let bytes = text::bytes(line.watched.iter().map(Progress::bytes_read).sum());
        let text = format!(
            "{CLEAR_LINE}read {bytes} in {:.1} s",
            start.elapsed().as_secs_f64()
        );
        line.is_shown = io::stderr().write_all(text.as_bytes()).is_ok();
        drop(line);
        thread::sleep(INTERVAL);
    }
}
