//! `fdr record`: runs a program under the recorder.

mod allocations;
mod budget;
mod daemons;
mod diagnosis;
mod ending;
mod imports;
mod launch;
mod off_cpu;
mod preload;
mod snapshots;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use fdr_report::Diagnostics;
use fdr_report::input::is_dash;
use fdr_ring::Settings;
use fdr_ring::pattern::Pattern;
use fdr_ring::settings::{CpuSampling, Source};
use fdr_ring::snapshot::Stream;
use fdr_supervisor::{Observers, Remote, Session, Supervisor};
use fdr_units::parse_duration;

use crate::diagnostics::{say, wrong_usage};
use crate::output::{Output, OutputFlags};
use allocations::AllocationFlags;
use budget::BudgetFlags;
use daemons::Handover;
use ending::End;
use launch::Launch;
pub(crate) use launch::forget_sigpipe;
use off_cpu::OffCpuFlags;
use preload::Preload;
use snapshots::SnapshotFlags;

/// The flags of `fdr record`.
#[derive(Args)]
#[command(
    after_help = "The program's input, output, signals and exit status are passed on.\n\n\
                        Example:\n  fdr record --when 'handle_request>300us' -- ./server --port 8080"
)]
pub struct Record {
    /// Write the log to this file
    #[arg(short, long, value_name = "LOG", default_value = "run.fdr")]
    output: PathBuf,

    /// The room for calls, 256K or more; a call takes 16 bytes
    #[arg(long, value_name = "BYTES", value_parser = parse_size, default_value = "64M")]
    size: usize,

    /// The room for stack samples, 256K or more; one of 20 frames takes 224 bytes
    #[arg(long, value_name = "BYTES", value_parser = parse_size, default_value = "16M")]
    samples_size: usize,

    /// Keep this many frames of each stack, up to 4096 [default: 256]
    #[arg(long, value_name = "FRAMES", value_parser = clap::value_parser!(u16).range(1..=Settings::MAX_STACK_DEPTH as i64))]
    stack_depth: Option<u16>,

    /// Sample each thread's stack this many times for each second of its CPU time, up to 10000
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=i64::from(CpuSampling::MAX_HZ)))]
    sample: Option<u32>,

    /// Do not let a rule turn on samples of CPU time and of page faults
    #[arg(long, conflicts_with = "sample")]
    no_sample: bool,

    /// What interrupts the threads: perf, timer, or auto for perf where it is allowed
    #[arg(long, value_name = "SOURCE", default_value_t, requires = "sample")]
    sample_source: Source,

    /// Keep the ring in this new file, for `fdr recover`
    #[arg(long, value_name = "FILE")]
    ring: Option<PathBuf>,

    /// Record only the functions that match; * stands for any text. Repeat it for several
    #[arg(long, value_name = "PATTERN")]
    only: Vec<Pattern>,

    /// Leave out the functions that match. Repeat it for several
    #[arg(long, value_name = "PATTERN")]
    skip: Vec<Pattern>,

    /// Drop shorter calls as they end
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_duration: Option<Duration>,

    /// Start with every function off and its sleds unpatched, until `fdr ctl PID resume`
    #[arg(long)]
    paused: bool,

    /// Refuse the commands of `fdr ctl`, which can then only look
    #[arg(long, conflicts_with = "paused")]
    no_control: bool,

    /// Record XRay's custom and typed events too
    #[arg(long)]
    events: bool,

    /// Write everything to the log, not just the last moments; the program may wait for the disk
    #[arg(long)]
    stream: bool,

    /// Give the program this process's pid, and supervise it from another process
    #[arg(long)]
    exec: bool,

    #[command(flatten)]
    budget: BudgetFlags,

    #[command(flatten)]
    allocations: AllocationFlags,

    #[command(flatten)]
    off_cpu: OffCpuFlags,

    #[command(flatten)]
    snapshots: SnapshotFlags,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// How the log is written.
enum Destination {
    AtEnd(Output),
    Stream(Stream),
    /// A stream that goes on for the processes that the program has left.
    Later,
}

/// Reads a size such as `64M`, in powers of 1,024.
fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .or(Err(
            "give a number and a unit, as in 64M; the units are K, M and G",
        ))
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    usize::try_from(parse_bytes(text)?)
        .ok()
        .filter(|&bytes| bytes >= 256 << 10)
        .ok_or("the ring takes 256K or more")
}

fn cannot_run(name: &Path, error: &io::Error) -> ! {
    say(
        "error",
        format_args!("cannot run {}: {error}", name.display()),
    );
    std::process::exit(launch::exit_status_for(error))
}

impl Record {
    /// Without `--exec`, returns only if the program has succeeded, or has not run.
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        if is_dash(&self.output) {
            let message = "standard output is the program's; name a file for the log with -o";
            bail!(wrong_usage(message));
        }
        (self.budget)
            .check_distinct_from(self.ring.as_deref().into_iter().chain([&*self.output]))?;
        let name = Path::new(&self.command[0]);
        let program = which::which(name).unwrap_or_else(|_| name.into());
        diagnosis::check_cpu(&program).unwrap_or_else(|error| cannot_run(name, &error));
        // From here on this is the supervisor, which under --exec is another process.
        let launch = Launch::fork(&self.command, self.exec)?;
        let preload = Preload::place()?;
        let session = self.create_session()?;
        let inputs = [program.as_path()].into_iter().chain(self.ring.as_deref());
        let output = launch
            .interruptible(|| OutputFlags::to(&self.output).open_unguarded(inputs))
            .and_then(|output| output.binary("a log"))
            .inspect_err(|_| self.remove_unused_ring())?;

        // The program's pid is known, and it waits just before its `exec`.
        let mut observers = (session.observe(launch.pid(), self.off_cpu.source()))
            .inspect_err(|_| self.remove_unused_ring())?;

        let first_pid = launch.pid();
        let mut survivors = session.survivors(first_pid);

        // Without it, only programs that can open the ring by its path are recorded.
        let socket = preload.folder().and_then(|it| session.listen(it).ok());
        let preloaded =
            (!diagnosis::is_32_bit(&program)).then(|| ("LD_PRELOAD", preload.variable()));
        let variables = preloaded.into_iter().chain([session.environment()]);
        let mut running = launch
            .exec(variables, &self.output)
            .inspect_err(|_| self.remove_unused_ring())
            .unwrap_or_else(|error| cannot_run(name, &error));

        if self.ring.is_some() {
            Remote::exit_if_cut_short();
        }

        let snapshots = self.snapshots.prepare(&self.output);
        let supervisor = session.supervise(snapshots);
        let request = supervisor.as_ref().ok().map(Supervisor::requester);
        session.prefault_in_background(supervisor.as_ref().ok());
        let destination = self.destination(&session, output);
        let request = || request.iter().for_each(|request| request());
        let status = running.wait(request)?;
        let is_success = status.is_none_or(|status| status.success());
        let failure = status.filter(|_| running.is_child() && !is_success);
        // Until the log is written, there is no success to report.
        launch::exit_on_failure_like(failure.unwrap_or(ExitStatus::from_raw(1 << 8)));
        let mut ending = self.ending(status);
        let mut has_daemons = daemons::are_left(&mut survivors, !is_success);
        let has_exited_well = status.is_some_and(|status| status.success());
        let killed = (has_exited_well && !has_daemons).then(|| session.killed_processes(first_pid));
        let has_killed = killed.is_some_and(|it| ending::add_killed(&mut ending, &it));
        if has_daemons && is_success && !running.is_child() {
            // Nobody waits for this process, so it goes on as it is.
            self.say_background(std::process::id(), &self.output);
            running.wait_for_daemons(|| survivors.any().is_some(), request);
            (has_daemons, ending) = (false, self.ending_of_daemons());
        }
        // The daemons keep their observers and their stream.
        let (destination, stream) = match destination {
            Ok(Destination::Stream(stream)) if has_daemons && supervisor.is_ok() => {
                (Ok(Destination::Later), Some(stream))
            }
            other => (other, None),
        };
        if !has_daemons {
            observers = Observers::default();
        }
        let mut suspended = None;
        let mut finished = (supervisor.context("cannot start a thread")).and_then(|supervisor| {
            let outcome;
            (outcome, suspended) = match has_daemons {
                true => supervisor.suspend(),
                false => (supervisor.finish(), None),
            };
            let end = End {
                ending,
                has_status_0: is_success,
                is_success: is_success && !has_killed,
                outcome,
            };
            self.finish(&session, end, destination, &program, diagnostics)
        });
        let background = running.into_background();
        // Until this process ends, programs open the ring by its path in `/proc`, and need no socket.
        drop(socket);
        if let Some(supervisor) = suspended {
            let stream = stream.map(Stream::suspend);
            if let Some(cause) = stream.as_ref().and_then(|it| it.failure()) {
                finished = Err(self.ended_early(cause));
            }
            observers.suspend();
            let handover = Handover {
                supervisor,
                observers,
                stream,
            };
            self.follow_daemons(background, &session, handover, survivors, preload.folder())
                .unwrap_or_else(|error| say("warning", format_args!("{error:#}")));
        }
        if let Some(status) = failure {
            crate::diagnostics::print(diagnostics);
            finished.unwrap_or_else(|error| say("error", format_args!("{error:#}")));
            launch::exit_like(status);
        }
        finished
    }

    fn create_session(&self) -> Result<Session> {
        let source = self.sample_source;
        let mut settings = Settings {
            size: self.size,
            samples_size: self.samples_size,
            ring_file: self.ring.clone(),
            only: self.only.clone(),
            skip: self.skip.clone(),
            rules: self.snapshots.rules.clone(),
            min_duration: self.min_duration.unwrap_or_default(),
            events: self.events,
            stream: self.stream,
            is_paused: self.paused,
            refuses_control: self.no_control,
            no_sample: self.no_sample,
            sampling: self.sample.map(|hz| CpuSampling { hz, source }),
            stack_depth: self.stack_depth.map(usize::from),
            ..Settings::default()
        };
        self.off_cpu.apply(&mut settings);
        self.budget.apply(&mut settings);
        self.allocations.apply(&mut settings);
        Session::create(settings, |message| say("warning", message)).map_err(|error| match error {
            fdr_ring::Error::File { path, cause, .. } if cause.kind() == ErrorKind::AlreadyExists => anyhow!(
                "{0} exists, and may hold an earlier run; save that with `fdr recover {0} -o LOG` and remove the file",
                path.display()
            ),
            other => other.into(),
        })
    }

    /// It holds nothing, and would stand in the way of the next try.
    fn remove_unused_ring(&self) {
        self.ring
            .iter()
            .for_each(|ring| _ = std::fs::remove_file(ring));
    }

    fn destination(&self, session: &Session, output: Output) -> Result<Destination> {
        if !self.stream {
            return Ok(Destination::AtEnd(output));
        }
        let stream = output
            .into_file()
            .and_then(|file| Ok(session.stream(file)?));
        stream
            .map(Destination::Stream)
            .inspect_err(|_| session.end_stream())
    }
}
