//! What a service manager hands to the process that it starts is the program's.

use std::fs::File;
use std::io::{IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};

use pretty_assertions::assert_eq;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg, sockopt};

use crate::support::{DEADLINE, GCC, Ran, Scratch};

/// `fdr record` with these words, after a shell has done `before`.
fn started_by(scratch: &Scratch, before: &str, words: &str) -> Command {
    let line = format!(r#"sh -c '{before} exec "$@"' sh fdr record --size 1M {words}"#);
    scratch.command(&line)
}

#[test]
fn variables_that_name_the_started_process_name_the_program() {
    let scratch = Scratch::new();
    let before = "LISTEN_PID=$$ SYSTEMD_EXEC_PID=$$ WATCHDOG_PID=1";
    for flags in ["", "--exec"] {
        let words = format!("{flags} sh -c 'echo $$ $LISTEN_PID $SYSTEMD_EXEC_PID $WATCHDOG_PID'");
        let ran = Ran::from(started_by(&scratch, before, &words).output().unwrap());
        let pid = ran.stdout.split(' ').next().unwrap();
        assert_eq!(ran.stdout, format!("{pid} {pid} {pid} 1\n"));
    }
}

#[test]
fn the_id_of_the_started_processs_pidfd_becomes_the_programs() {
    let scratch = Scratch::new();
    scratch.ok("gcc @supervised/pidfd_id.c -o pidfd_id");
    scratch.ok("./pidfd_id fdr record --size 1M ./pidfd_id");
}

#[test]
fn a_descriptor_that_the_program_closes_is_closed() {
    let scratch = Scratch::new();
    for flags in ["", "--exec"] {
        let words = format!("{flags} bash -c 'exec >&- 5>&-; read -t 60'");
        let mut command = started_by(&scratch, "5>&1", &words);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut started = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut output = started.stdout.take().unwrap();
        output.read_to_end(&mut Vec::new()).unwrap();
        started.stdin.take().unwrap().write_all(b"\n").unwrap();
        assert!(started.wait_with_output().unwrap().status.success());
    }
}

#[test]
fn the_log_can_go_to_an_inherited_descriptor() {
    let scratch = Scratch::new();
    for flags in ["", "--exec"] {
        let words = format!("{flags} -o /dev/fd/5 true");
        let output = started_by(&scratch, "5>&1", &words).output().unwrap();
        std::fs::write(scratch.path("log.fdr"), output.stdout).unwrap();
        assert!(scratch.log("log.fdr").snapshot().is_some());
    }
}

/// A message's text, the pid that the kernel vouches for, and its descriptors.
fn receive(socket: &UnixDatagram) -> (String, u32, Vec<OwnedFd>) {
    let (mut text, mut space) = ([0; 4096], [MaybeUninit::uninit(); 256]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let parts = &mut [IoSliceMut::new(&mut text)];
    let received = recvmsg(socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC).unwrap();
    let (mut pid, mut descriptors) = (0, Vec::new());
    for part in control.drain() {
        match part {
            RecvAncillaryMessage::ScmCredentials(sender) => pid = sender.pid.as_raw_pid() as u32,
            RecvAncillaryMessage::ScmRights(passed) => descriptors.extend(passed),
            _ => {}
        }
    }
    let text = String::from_utf8_lossy(&text[..received.bytes]);
    (text.into(), pid, descriptors)
}

#[test]
#[ignore = "needs libsystemd"]
fn only_the_programs_notifications_come_from_the_main_process() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} @supervised/service.c -o service -l:libsystemd.so.0"
    ));
    // A path in the checkout may be too long for a socket.
    let folder = tempfile::tempdir().unwrap();
    let address = folder.path().join("notify");
    let manager = UnixDatagram::bind(&address).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    sockopt::set_socket_passcred(&manager, true).unwrap();
    let before = "LISTEN_PID=$$ LISTEN_FDS=1 WATCHDOG_PID=$$ WATCHDOG_USEC=1000000 3</dev/null";
    for flags in ["", "--exec"] {
        let mut command = started_by(&scratch, before, &format!("{flags} ./service"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let started = command.env("NOTIFY_SOCKET", &address).spawn().unwrap();
        let (main, mut stored) = (started.id(), String::new());
        let heard = [(); 7].map(|()| {
            let (text, pid, mut descriptors) = receive(&manager);
            if text == "FDSTORE=1" {
                let mut pipe = File::from(descriptors.remove(0)).take(6);
                pipe.read_to_string(&mut stored).unwrap();
            }
            (text, pid == main)
        });
        let expected = [
            (&*format!("READY=1\nMAINPID={main}"), true),
            ("FDSTORE=1", true),
            ("STATUS=from a child", false),
            ("BARRIER=1", false),
            ("BARRIER=1", true),
            ("WATCHDOG=1", true),
            ("STOPPING=1", true),
        ]
        .map(|(text, is_main)| (text.to_owned(), is_main));
        assert_eq!((heard, &*stored), (expected, "stored"));
        let ran = Ran::from(started.wait_with_output().unwrap());
        assert_eq!(ran.stdout, "sockets 1, watchdog 1, terminations 0\n");
    }
}
