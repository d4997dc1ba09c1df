//! Where results go: files, links, devices, pipes and terminals.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pretty_assertions::assert_eq;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use tempfile::tempdir;

use crate::logs::{self, SQLITE};
use crate::run::{fdr, fdr_command, outcome, run};

const DUMP: &str = "dump fibers/log.xray";

fn to(line: &str, path: &Path) -> Command {
    let mut command = fdr_command(line);
    command.arg("-o").arg(path);
    command
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_new_file_gets_normal_permissions_and_an_old_one_keeps_its_own() {
    let folder = tempdir().unwrap();
    let [out, normal] = ["out", "normal"].map(|name| folder.path().join(name));
    assert_eq!(run(&mut to(DUMP, &out)).bytes(), b"");
    assert_eq!(files_in(folder.path()), [out.as_path()]);
    fs::write(&normal, "").unwrap();
    assert_eq!(mode(&out), mode(&normal));

    fs::write(&out, [b'x'; 10_000]).unwrap();
    fs::set_permissions(&out, Permissions::from_mode(0o640)).unwrap();
    run(&mut to(DUMP, &out)).exits(0);
    assert_eq!(
        (fs::read(&out).unwrap(), mode(&out)),
        (fdr(DUMP).bytes(), 0o640)
    );
}

#[test]
fn a_link_is_written_through() {
    let folder = tempdir().unwrap();
    let link = folder.path().join("link");
    symlink("target", &link).unwrap();
    run(&mut to(DUMP, &link)).exits(0);
    assert!(link.is_symlink());
    assert_eq!(
        fs::read(folder.path().join("target")).unwrap(),
        fdr(DUMP).bytes()
    );

    let endless = folder.path().join("endless");
    symlink("endless", &endless).unwrap();
    run(&mut to(DUMP, &endless)).exits(1).says("cannot write");
}

#[test]
fn an_input_is_never_replaced() {
    let folder = tempdir().unwrap();
    let [log, map, soft, hard] =
        ["log", "map", "soft", "hard"].map(|name| folder.path().join(name));
    fs::write(&log, logs::read("fibers/log.xray")).unwrap();
    fs::write(&map, logs::read("fibers/map.yaml")).unwrap();
    symlink(&log, &soft).unwrap();
    fs::hard_link(&log, &hard).unwrap();
    for out in [&log, &map, &soft, &hard] {
        run(to("convert", out).arg(&log).arg("-m").arg(&map))
            .exits(1)
            .says("is the input");
    }
    run(to("convert -", &log).stdin(File::open(&log).unwrap()))
        .exits(1)
        .says("is the input");
    let appended = File::options().append(true).open(&log).unwrap();
    run(fdr_command("dump").arg(&log).stdout(appended))
        .exits(1)
        .says("is the input");
    assert_eq!(fs::read(&log).unwrap(), logs::read("fibers/log.xray"));
    assert_eq!(fs::read(&map).unwrap(), logs::read("fibers/map.yaml"));
}

#[test]
fn a_failure_leaves_no_file() {
    let folder = tempdir().unwrap();
    run(&mut to("convert rec.h", &folder.path().join("out"))).exits(1);
    run(&mut to(DUMP, &folder.path().join("missing/out")))
        .exits(1)
        .says("missing/out: No such file");
    run(&mut to(DUMP, folder.path()))
        .exits(1)
        .says("Is a directory");
    assert_eq!(files_in(folder.path()), [""; 0].map(PathBuf::from));
}

#[test]
fn a_killed_run_leaves_the_old_file_and_nothing_else() {
    let folder = tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    let out = folder.join("out");
    // Only a run that is caught while it writes proves anything.
    let caught = (0..20).any(|_| {
        fs::write(&out, "old").unwrap();
        let mut child = to(&format!("convert -f yaml {SQLITE}"), &out)
            .spawn()
            .unwrap();
        let descriptors = PathBuf::from(format!("/proc/{}/fd", child.id()));
        let is_written = |descriptor: &PathBuf| {
            fs::read_link(descriptor).is_ok_and(|file| file.starts_with(&folder))
                && fs::metadata(descriptor).is_ok_and(|file| file.len() > 100)
        };
        let is_writing = || {
            fs::read_dir(&descriptors)
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| is_written(&entry.path()))
        };
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        while child.try_wait().unwrap().is_none() && !is_writing() {
            assert!(std::time::Instant::now() < deadline);
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap().code().is_none()
    });
    assert!(caught);
    assert_eq!(files_in(&folder), [out.as_path()]);
    assert!(fs::read(&out).unwrap() == b"old");
}

#[test]
fn a_fifo_is_written_in_place() {
    let folder = tempdir().unwrap();
    let fifo = folder.path().join("fifo");
    run(Command::new("mkfifo").arg(&fifo)).exits(0);
    let mut child = to(DUMP, &fifo).spawn().unwrap();
    assert_eq!(fs::read(&fifo).unwrap(), fdr(DUMP).bytes());
    assert!(child.wait().unwrap().success());
    assert!(fs::metadata(&fifo).unwrap().file_type().is_fifo());
}

#[test]
fn naming_standard_output_keeps_the_shells_append() {
    let folder = tempdir().unwrap();
    let out = folder.path().join("out");
    fs::write(&out, "first\n").unwrap();
    let appended = File::options().append(true).open(&out).unwrap();
    run(to(DUMP, Path::new("/proc/self/fd/1")).stdout(appended)).exits(0);
    assert_eq!(
        fs::read_to_string(&out).unwrap(),
        format!("first\n{}", fdr(DUMP).text())
    );
}

#[test]
fn a_closed_pipe_is_a_quiet_success() {
    for line in [
        "dump",
        "convert -f yaml",
        "convert -f trace_event",
        "convert -f fdr",
    ] {
        let mut command = fdr_command(line);
        let mut child = command
            .arg(SQLITE)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdout
            .take()
            .unwrap()
            .read_exact(&mut [0; 10])
            .unwrap();
        assert_eq!(
            outcome(child.wait_with_output().unwrap()).exits(0).stderr,
            ""
        );
    }
}

#[test]
fn a_terminal_gets_no_binary_output_and_gives_no_log() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let controller = openpt(flags).unwrap();
    unlockpt(&controller).unwrap();
    let terminal = || ioctl_tiocgptpeer(&controller, flags).unwrap();
    let convert =
        |flags| run(fdr_command(&format!("convert fibers/log.xray {flags}")).stdout(terminal()));
    convert("").exits(1).says("raw is a binary format");
    convert("-f fdr").exits(1).says("fdr is a binary format");
    convert("-f yaml").exits(0);
    run(fdr_command("index -").stdin(terminal()))
        .exits(1)
        .says("is a terminal");
}
