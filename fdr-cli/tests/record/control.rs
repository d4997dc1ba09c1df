//! `fdr ctl` and `fdr top`, on running programs.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use fdr_indexer::CallStatus::Complete;
use pretty_assertions::assert_eq;

use crate::controlled::{Running, built, complete};
use crate::support::*;

fn build_plugin(scratch: &Scratch) {
    scratch.ok(&format!(
        "{CLANG} -w -DPLUGIN -shared -fPIC @controlled.c -o plugin.so"
    ));
}

/// How many intervals the log has for a request, and how many for a pause.
fn off_intervals(scratch: &Scratch, log: &str) -> [usize; 2] {
    let dump = scratch.ok(&format!("fdr dump {log}")).stdout;
    let lines = || {
        dump.lines()
            .filter(|line| line.to_lowercase().contains("off"))
    };
    ["request", "pause"].map(|reason| lines().filter(|line| line.contains(reason)).count())
}

/// Works on a program that has started paused. It leaves 3 calls of `outer`, 4 of `inner` and one of `slow`.
fn give_every_command(running: &mut Running) {
    assert!(running.ctl("status").stdout.contains("paused"));
    running
        .tell("work")
        .work_after("resume")
        .work_after("skip 'inn*'");
    let status = running.ctl("status").stdout;
    for line in [
        "state      recording",
        "of which 1 switched off",
        "skip       inn*",
    ] {
        assert!(status.contains(line), "{status}");
    }
    running
        .ctl("only outer nowhere")
        .says("`nowhere` matches no function");
    running.work_after("skip").ctl("pause");
    running
        .work_after("only inner")
        .work_after("resume")
        .ctl("only");
    // A `#[trace]` function has no name until it has run.
    running.ctl("pause");
    running.tell("slow").ctl("resume");
    running.ctl("when 'slow>1ms'");
    running.tell("slow").ctl("snapshot -o live.fdr");
    let expected = named([("outer", 3), ("inner", 4), ("slow", 1)]);
    assert_eq!(complete(running.scratch, "live.fdr"), expected);
    assert_eq!(off_intervals(running.scratch, "live.fdr")[1], 3);
}

fn obeys_under_record(compiler: &str, flags: &str) {
    let scratch = built(compiler);
    let mut running = Running::record(&scratch, &format!("--paused --ring ring {flags}"));
    give_every_command(&mut running);
    running.finish();
    scratch.ok("fdr recover ring -o recovered.fdr");
    for log in ["run.fdr", "recovered.fdr", "run.1.fdr"] {
        assert_eq!(complete(&scratch, log), complete(&scratch, "live.fdr"));
        assert!(off_intervals(&scratch, log) >= off_intervals(&scratch, "live.fdr"));
    }
    let dump = scratch.ok("fdr dump run.1.fdr").stdout;
    assert!(dump.contains("by rule slow>1ms"), "{dump}");
}

#[test]
#[ignore = "needs clang-22"]
fn sleds_obey_every_command() {
    obeys_under_record(CLANG, "--stream");
}

#[test]
fn hooks_obey_every_command() {
    obeys_under_record(GCC, "");
}

#[test]
fn an_embedded_recorder_obeys_every_command() {
    #[fdr_writer::trace(name = "inner")]
    fn inner() {}
    #[fdr_writer::trace(name = "outer")]
    fn outer() {
        inner();
        inner();
    }
    #[fdr_writer::trace(name = "slow")]
    fn slow() {
        std::thread::sleep(Duration::from_millis(30));
    }
    if std::env::var_os("CONTROLLED").is_some() {
        fdr_writer::Config::new().size(1 << 20).paused().start();
        for line in std::io::stdin().lines() {
            match line.unwrap().as_str() {
                "work" => outer(),
                "slow" => slow(),
                _ => {}
            }
            println!("pid={} patched=0", std::process::id());
        }
        return;
    }
    let (scratch, thread) = (Scratch::new(), std::thread::current());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([thread.name().unwrap(), "--exact", "--nocapture"]);
    command.env("CONTROLLED", "").current_dir(scratch.path(""));
    let mut running = Running::start(&scratch, command);
    assert_eq!(running.pid, running.child.id());
    give_every_command(&mut running);
    running.finish();
    assert_eq!(complete(&scratch, "slow.1.fdr")["slow"], 1);
}

#[test]
#[ignore = "needs clang-22"]
fn toggles_reach_later_children_programs_and_modules() {
    let scratch = built(CLANG);
    build_plugin(&scratch);
    let mut running = Running::record(&scratch, "--paused");
    assert!(!running.is_patched);
    assert!(!running.tell("fork").tell("work").is_patched);
    assert!(running.work_after("resume").is_patched);
    assert!(!running.work_after("skip inner").is_patched);
    running.send("exec");
    assert!(!running.tell("work").is_patched);
    running.ctl("pause");
    running.tell("open").tell("work").ctl("skip");
    assert!(running.work_after("resume").is_patched);

    running.send("leave");
    running.finish();
    let expected = named([("outer", 4), ("inner", 4), ("plugged", 1)]);
    assert_eq!(complete(&scratch, "run.fdr"), expected);
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22"]
fn patching_under_running_threads_harms_neither_them_nor_the_log() {
    use fdr_ring::pattern::Pattern;
    use fdr_supervisor::{Command, Remote};

    let scratch = built(CLANG);
    build_plugin(&scratch);
    let mut running = Running::record(&scratch, "");
    running.tell("spin").tell("spin").tell("spin").tell("churn");
    let (remote, mut random) = (
        Remote::find(running.pid).unwrap(),
        fastrand::Rng::with_seed(1),
    );
    let names = ["descend", "tail", "outer", "inner"].map(|name| name.parse::<Pattern>().unwrap());
    for round in 1..=400 {
        let command = match random.u8(..5) {
            0 => Command::Pause,
            1 | 2 => Command::Resume,
            3 => Command::Skip(vec![names[random.usize(..4)].clone()]),
            _ => Command::Skip(Vec::new()),
        };
        remote.command(command).unwrap();
        if round % 100 == 0 {
            running.ctl("snapshot -o live.fdr");
            let log = scratch.log("live.fdr");
            for thread in log.threads() {
                let mut callers = HashSet::new();
                for call in thread.calls() {
                    // Frames whose exits were missed must not pile up.
                    assert!(call.depth < 32, "{call:?}");
                    // A leaf that seems to call something was paired with another call's exit.
                    let is_leaf =
                        call.status == Complete && log.symbols().name(call.function) == "inner";
                    assert!(!(callers.remove(&call.id) && is_leaf), "{call:?}");
                    callers.extend(call.parent);
                }
            }
        }
    }
    running.ctl("skip");
    running.ctl("resume");
    let top = || {
        scratch
            .ok(&format!("fdr top {} -n 2 --interval 50ms", running.pid))
            .stdout
    };
    let shows = |screen: String| {
        ["busiest", "slowest", "descend", "inner"]
            .iter()
            .all(|word| screen.contains(word))
    };
    wait_until(|| shows(top()));
    running.finish();
    scratch.verify_with_llvm("run.fdr");
}

#[test]
fn what_cannot_be_controlled_says_why() {
    let scratch = built(GCC);
    let running = Running::record(&scratch, "--no-control");
    let fails = |line: String, why| assert_eq!(scratch.run(&line).says(why).status.code(), Some(1));
    fails(
        format!("fdr ctl {} pause", running.pid),
        "started without live control",
    );
    let plain = Running::start(&scratch, scratch.command("./program"));
    fails(format!("fdr top {}", plain.pid), "it is not recording");
    plain.finish();
    fails(
        format!("fdr ctl {} status", u32::MAX),
        "there is no such process",
    );
    assert!(running.ctl("status").stdout.contains("recording"));
    running.finish();
}

#[test]
fn a_command_right_after_a_launch_waits_for_the_ring() {
    let scratch = built(GCC);
    let fdr = env!("CARGO_BIN_EXE_fdr");
    let launch = format!("sh -c 'sleep 0.4; exec \"$0\" record --size 256K ./program' '{fdr}'");
    let is_obeyed = || {
        let mut command = scratch.command(&launch);
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let ran = scratch.run(&format!("fdr ctl {} pause", child.id()));
        child.wait().unwrap();
        ran.status.success()
    };
    // On an overloaded machine, a launch may outlast the wait.
    wait_until(is_obeyed);
}

#[test]
#[ignore = "needs root"]
fn another_user_is_refused() {
    const NOBODY: u32 = 65534;
    let scratch = built(GCC);
    let running = Running::record(&scratch, "--ring ring");
    let mode = scratch
        .path("ring")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    // Through its descriptor, since `nobody` may not be able to reach the build's folder.
    let as_nobody = |pid: u32, words: &str| {
        let mut command = Command::new("/proc/self/fd/0");
        command.uid(NOBODY).gid(NOBODY);
        command
            .args(["ctl", &pid.to_string()])
            .args(words.split(' '));
        command.stdin(std::fs::File::open(env!("CARGO_BIN_EXE_fdr")).unwrap());
        Ran::from(command.current_dir("/").output().unwrap())
    };
    for pid in [running.pid, running.child.id()] {
        for words in ["status", "pause", "snapshot -o -"] {
            let ran = as_nobody(pid, words).says("only its own user or root may");
            assert_eq!((ran.status.code(), ran.stdout.as_str()), (Some(1), ""));
        }
    }
    assert!(running.ctl("status").stdout.contains("recording"));
    running.finish();
}

fn start_in_c<'a>(scratch: &'a Scratch, flags: &str) -> Running<'a> {
    let link = shared_flags();
    scratch.ok(&format!(
        "{CLANG} -w -DOPTIONS={flags} @controlled.c {link} -o program"
    ));
    Running::start(scratch, scratch.command("./program"))
}

#[test]
#[ignore = "needs clang-22 and user namespaces"]
fn a_c_program_starts_paused_and_keeps_its_disk_budget() {
    let scratch = Scratch::new();
    let mut running = start_in_c(&scratch, "FDR_START_PAUSED");
    assert!(!running.is_patched);
    running.tell("unshare");
    give_every_command(&mut running);
    let snapshots = || {
        let entries = std::fs::read_dir(scratch.path("")).unwrap().flatten();
        entries.filter(|it| it.file_name().to_string_lossy().starts_with("slow."))
    };
    wait_until(|| {
        running.tell("slow");
        !scratch.path("slow.1.fdr").exists() && snapshots().any(|it| it.file_name() != "slow.1.fdr")
    });
    // The threads for rules must not keep the process alive either.
    running.send("leave");
    running.finish();
    let sizes = snapshots().filter_map(|it| Some(it.metadata().ok()?.len()));
    assert!((1..=4096).contains(&sizes.sum::<u64>()));
}

#[test]
#[ignore = "needs clang-22"]
fn a_c_program_follows_and_takes_a_rule_without_a_thread() {
    let scratch = Scratch::new();
    let mut running = start_in_c(&scratch, "0");
    running.follows().ctl("when 'slow>1ms'");
    running.tell("slow");
    let threads = std::fs::read_dir(format!("/proc/{}/task", running.pid)).unwrap();
    assert_eq!(threads.count(), 1);
    wait_until(|| scratch.path("slow.1.fdr").exists());
    running.finish();
}

#[test]
#[ignore = "needs clang-22"]
fn a_c_program_without_control_has_one_thread() {
    let scratch = Scratch::new();
    let mut running = start_in_c(&scratch, "FDR_NO_CONTROL");
    running.tell("restart");
    let threads = std::fs::read_dir(format!("/proc/{}/task", running.pid)).unwrap();
    assert_eq!((threads.count(), running.is_patched), (1, true));
    let line = format!("fdr ctl {} pause", running.pid);
    scratch.run(&line).says("started without live control");
    running.finish();
}

#[test]
fn a_ring_file_that_is_cut_short_is_an_error() {
    let scratch = built(GCC);
    let mut command = scratch.command("fdr record --size 256K --ring ring ./program");
    command.process_group(0);
    let mut running = Running::start(&scratch, command);
    // Nobody answers, so `ctl` is still reading the ring when it shrinks.
    let group = running.child.id();
    scratch.ok(&format!("sh -c 'kill -STOP -{group}'"));
    let mut ctl = scratch.command(&format!("fdr ctl {} pause", running.pid));
    let ctl = ctl.stderr(Stdio::piped()).spawn().unwrap();
    let ring = std::fs::File::options()
        .write(true)
        .open(scratch.path("ring"))
        .unwrap();
    let maps = format!("/proc/{}/maps", ctl.id());
    wait_until(|| std::fs::read_to_string(&maps).unwrap().contains("/ring\n"));
    ring.set_len(0).unwrap();
    let ran = Ran::from(ctl.wait_with_output().unwrap());
    scratch.ok(&format!("sh -c 'kill -KILL -{group}'"));
    running.child.wait().unwrap();
    assert_eq!(ran.says("cut short").status.code(), Some(1));
}

#[test]
#[ignore = "needs clang-22 and root"]
fn root_finds_a_ring_whose_descriptor_is_closed() {
    let scratch = Scratch::new();
    let mut running = start_in_c(&scratch, "0");
    running.tell("close").follows();
    running.finish();
}

#[test]
#[ignore = "needs clang-22"]
fn without_its_supervisor_a_program_keeps_the_patterns_and_takes_rules() {
    let scratch = built(CLANG);
    build_plugin(&scratch);
    let mut running = Running::record(&scratch, "--ring ring --skip plugged");
    // Waiting would close the program's input.
    let input = running.child.stdin.take();
    running.child.kill().unwrap();
    running.child.wait().unwrap();
    running.child.stdin = input;
    assert!(
        running
            .ctl("status")
            .stdout
            .contains("supervisor has ended")
    );
    running.tell("open").tell("work").ctl("when 'slow>1ms'");
    running.tell("slow");
    wait_until(|| scratch.path("run.1.fdr").exists());
    let expected = named([("outer", 1), ("inner", 2), ("slow", 1)]);
    assert_eq!(complete(&scratch, "run.1.fdr"), expected);
}
