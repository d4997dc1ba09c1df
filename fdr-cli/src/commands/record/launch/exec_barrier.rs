//! Holds the future program just before its `exec`, until the supervisor is ready.
//!
//! The supervisor sends its pid, a length, and that many bytes of `NAME=value\0`. The socket then closes on
//! `exec`, or brings back an `errno`.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read, Write};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{PTracer, Pid, getppid, set_ptracer};

use super::{helper, signals};

/// The supervisor's end. After a failure it stays open until the supervisor has ended, so that the waiting
/// process does not end before the error is printed.
pub struct ExecBarrier(ManuallyDrop<UnixStream>);

/// The future program's end.
pub struct PendingExec {
    socket: UnixStream,
    command: Command,
}

pub fn pair(words: &[OsString]) -> io::Result<(ExecBarrier, PendingExec)> {
    let (ours, socket) = UnixStream::pair()?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    signals::pass_on_sigpipe(&mut command);
    Ok((
        ExecBarrier(ManuallyDrop::new(ours)),
        PendingExec { socket, command },
    ))
}

/// What a shell ends with if it cannot run a program.
pub fn exit_status_for(error: &io::Error) -> i32 {
    match error.kind() {
        ErrorKind::NotFound => 127,
        _ => 126,
    }
}

impl ExecBarrier {
    /// Returns once the program runs, or a signal has killed the waiting process.
    pub fn open(mut self, variables: &[(&str, OsString)]) -> io::Result<()> {
        let entries = variables
            .iter()
            .flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"]);
        let entries = entries.collect::<Vec<_>>().concat();
        let header = [std::process::id(), entries.len() as u32].map(u32::to_ne_bytes);
        let answer = (self
            .0
            .write_all(&[header.as_flattened(), &entries].concat()))
        .and_then(|()| read_number(&mut self.0));
        match answer {
            Ok(errno) => Err(io::Error::from_raw_os_error(errno)),
            Err(_) => {
                self.close();
                Ok(())
            }
        }
    }

    fn close(self) {
        drop(ManuallyDrop::into_inner(self.0));
    }
}

impl PendingExec {
    /// Becomes the program once the supervisor opens its copy of `barrier`.
    pub fn wait_and_exec(mut self, barrier: ExecBarrier) -> ! {
        barrier.close();
        let Ok(supervisor) = self.receive() else {
            helper::exit(1)
        };
        // Yama lets only ancestors write a process's memory. Without Yama, this fails and is not needed.
        if let Some(supervisor) = supervisor.filter(|&pid| Some(pid) != getppid()) {
            let _ = set_ptracer(PTracer::ProcessID(supervisor));
        }
        let error = self.command.exec();
        let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
        let _ = self.socket.write_all(&errno.to_ne_bytes());
        let _ = self.socket.read_to_end(&mut Vec::new());
        helper::exit(exit_status_for(&error))
    }

    /// Takes the variables, and returns the supervisor's pid.
    fn receive(&mut self) -> io::Result<Option<Pid>> {
        let supervisor = read_number(&mut self.socket)?;
        let mut entries = vec![0; read_number(&mut self.socket)? as usize];
        self.socket.read_exact(&mut entries)?;
        for entry in entries.split(|&byte| byte == 0) {
            if let Some(at) = entry.iter().position(|&byte| byte == b'=') {
                let [name, value] = [&entry[..at], &entry[at + 1..]].map(OsStr::from_bytes);
                self.command.env(name, value);
            }
        }
        Ok(Pid::from_raw(supervisor))
    }
}

fn read_number(socket: &mut UnixStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    socket.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}
