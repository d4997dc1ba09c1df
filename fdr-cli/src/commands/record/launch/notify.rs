//! Passes the program's `sd_notify` messages on to the service manager, which by default hears only the
//! process that it started.
//!
//! The program's own messages go out from this process. Those of the service's other processes go out from a
//! helper, which is not the main process either, so `NotifyAccess=` decides about them as it would without us.

use std::env;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fdr_supervisor::procfs;
use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType, UCred,
};
use rustix::process::{Pid, getpid, getuid};

use super::helper::Helper;
use crate::diagnostics::say;

pub const VARIABLE: &str = "NOTIFY_SOCKET";

/// systemd takes 4,096.
const MAX_BYTES: usize = 64 << 10;
/// The kernel's limit for one message.
const MAX_DESCRIPTORS: usize = 253;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS), ScmCredentials(1));
/// How long the last messages wait for a manager that does not read.
const TIME_TO_DRAIN: Duration = Duration::from_secs(5);

/// Dropping it passes on what is still queued.
pub struct Proxy {
    relay: Arc<Relay>,
    address: OsString,
    /// Closed when the thread has ended.
    ended: Option<mpsc::Receiver<()>>,
}

struct Relay {
    socket: OwnedFd,
    manager: SocketAddrUnix,
    helper: Helper,
}

struct Message {
    text: Vec<u8>,
    descriptors: Vec<OwnedFd>,
    sender: Option<UCred>,
}

impl Proxy {
    /// Returns `None` if no manager listens on a Unix socket, or if the program has to keep its address for
    /// want of a proxy. This process must have one thread.
    pub fn bind() -> Option<Self> {
        let manager = match env::var_os(VARIABLE)?.as_bytes() {
            [b'@', name @ ..] => SocketAddrUnix::new_abstract_name(name).ok()?,
            path @ [b'/', ..] => SocketAddrUnix::new(path).ok()?,
            _ => return None,
        };
        let warn = |error: &io::Error| {
            let message = format_args!("cannot pass on sd_notify messages: {error}; try --exec");
            say("warning", message);
        };
        Self::bind_for(manager).inspect_err(warn).ok()
    }

    fn bind_for(manager: SocketAddrUnix) -> io::Result<Self> {
        let helper = Helper::start(c"notify-relay", &[], |supervisor| {
            while let Some(message) = Message::receive(supervisor) {
                let _ = message.send_to(&manager);
                let _ = net::send(supervisor, &[0], SendFlags::NOSIGNAL);
            }
        })?;
        let socket = datagram_socket()?;
        net::sockopt::set_socket_passcred(&socket, true)?;
        // The kernel picks an abstract name, which needs no folder and leaves nothing behind.
        net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        let bound = SocketAddrUnix::try_from(net::getsockname(&socket)?)?;
        let name = bound
            .abstract_name()
            .ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self {
            address: format!("@{}", String::from_utf8_lossy(name)).into(),
            relay: Arc::new(Relay {
                socket,
                manager,
                helper,
            }),
            ended: None,
        })
    }

    /// Starts the thread that passes messages on, and returns the program's value of [`VARIABLE`].
    pub fn start(&mut self, program: Pid) -> io::Result<OsString> {
        let (relay, (ending, ended)) = (Arc::clone(&self.relay), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            relay.run(program);
            drop((relay, ending));
        })?;
        self.ended = Some(ended);
        Ok(self.address.clone())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = net::shutdown(&self.relay.socket, Shutdown::Read);
        if let Some(ended) = &self.ended {
            let _ = ended.recv_timeout(TIME_TO_DRAIN);
        }
    }
}

impl Relay {
    fn run(&self, program: Pid) {
        while let Some(mut message) = Message::receive(self.socket.as_fd()) {
            let Some(sender) = message.sender else {
                continue;
            };
            if sender.pid == program {
                message.keep_us_as_main_process(program);
                let _ = message.send_to(&self.manager);
            } else if is_of_our_service(sender) && !message.text.is_empty() {
                message.keep_us_as_main_process(program);
                // Its answer keeps all messages in order, which BARRIER=1 relies on.
                let helper = self.helper.socket();
                if message.send(helper).is_ok() {
                    let _ = retry_on_intr(|| net::recv(helper, &mut [0], RecvFlags::empty()));
                }
            }
        }
    }
}

/// Anybody can write to an abstract socket. The manager goes by the sender's cgroup, and so do we.
fn is_of_our_service(sender: UCred) -> bool {
    let cgroups = |pid: Pid| procfs::read(&format!("/proc/{pid}/cgroup"));
    let is_within = |(theirs, ours): (&str, &str)| Path::new(theirs).starts_with(ours);
    match (cgroups(sender.pid), cgroups(getpid())) {
        (Some(theirs), Some(ours)) => theirs.lines().zip(ours.lines()).all(is_within),
        // It has ended since.
        _ => sender.uid == getuid(),
    }
}

impl Message {
    /// Returns `None` once the socket is shut down and empty.
    fn receive(socket: BorrowedFd) -> Option<Self> {
        let mut text = vec![0; MAX_BYTES];
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let parts = &mut [IoSliceMut::new(&mut text)];
            net::recvmsg(socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC)
        });
        text.truncate(received.ok()?.bytes);
        let (mut descriptors, mut sender) = (Vec::new(), None);
        for part in control.drain() {
            match part {
                RecvAncillaryMessage::ScmRights(passed) => descriptors.extend(passed),
                RecvAncillaryMessage::ScmCredentials(credentials) => sender = Some(credentials),
                _ => {}
            }
        }
        (!text.is_empty() || sender.is_some()).then_some(Self {
            text,
            descriptors,
            sender,
        })
    }

    /// Connects anew each time, since a manager binds a new socket when it restarts.
    fn send_to(&self, manager: &SocketAddrUnix) -> io::Result<()> {
        let socket = datagram_socket()?;
        net::connect(&socket, manager)?;
        self.send(socket.as_fd())
    }

    fn send(&self, socket: BorrowedFd) -> io::Result<()> {
        let descriptors: Vec<_> = self.descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        let parts = [IoSlice::new(&self.text)];
        retry_on_intr(|| net::sendmsg(socket, &parts, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Many programs name themselves as the main process. The manager would then stop listening to us, and
    /// would not learn how the program ends, since that is not its child.
    fn keep_us_as_main_process(&mut self, program: Pid) {
        let lines = || self.text.split(|&byte| byte == b'\n');
        let named = if lines().any(|line| line == b"MAINPIDFD=1") {
            self.descriptors.first().and_then(procfs::pid_of_pidfd)
        } else {
            let value = lines().find_map(|line| line.strip_prefix(b"MAINPID="));
            value.and_then(|value| str::from_utf8(value).ok()?.parse().ok())
        };
        if named == Some(program.as_raw_pid()) {
            if lines().any(|line| line == b"MAINPIDFD=1") {
                self.descriptors.clear();
            }
            let ours = format!("MAINPID={}", getpid());
            let renamed = lines().filter_map(|line| match line {
                _ if line.starts_with(b"MAINPIDFDID=") => None,
                _ if line.starts_with(b"MAINPID") => Some(ours.as_bytes()),
                _ => Some(line),
            });
            self.text = renamed.collect::<Vec<_>>().join(&b'\n');
        } else if let Some(pid) = named.filter(|&pid| pid != getpid().as_raw_pid()) {
            let message = format_args!(
                "process {pid} takes over the service, but its sd_notify messages will not count as the main \
                 process's, and end with fdr; record this service with --exec"
            );
            say("warning", message);
        }
    }
}

fn datagram_socket() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::DGRAM);
    Ok(net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?)
}
