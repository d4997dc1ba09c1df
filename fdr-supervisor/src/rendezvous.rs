//! How a program gets the ring of an `fdr record`.
//!
//! It opens the path in `FDR_RING`. That fails for another user, and in other namespaces. Then it connects to a Unix
//! socket beside the preloaded library, sends the ring's token, which only the recorded programs have, and gets a
//! descriptor back.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fdr_ring::Head;
use fdr_ring::mapping::Mapping;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::{Host, procfs};

/// Holds the ring's token, a colon and its path.
pub const VARIABLE: &str = "FDR_RING";
/// How long either side waits for the other.
const TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ADDRESS_BYTES: usize = 107;

pub(crate) fn variable(token: u64, path: &Path) -> OsString {
    let mut value = OsString::from(format!("{token:016x}:"));
    value.push(path);
    value
}

/// The name holds the number of seccomp filters. So a program that has added one, which may kill it for making a
/// socket, finds no such file and does not try.
fn socket_name(token: u64) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(token) >> 16;
    let count = |name| procfs::status("self", name)?.first().copied();
    let filters =
        count("Seccomp_filters").unwrap_or_else(|| crate::perf::has_seccomp_filter().into());
    format!("{hash:012x}-{filters}.sock")
}

/// Runs `work` with a path that is short enough for a socket's address.
fn with_address<T>(
    folder: &Path,
    name: &str,
    work: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let path = folder.join(name);
    if path.as_os_str().len() <= MAX_ADDRESS_BYTES {
        return work(&path);
    }
    let folder = File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(folder)?;
    work(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).as_ref())
}

/// The socket, which is removed when this is dropped.
pub struct RingSocket(PathBuf);

impl RingSocket {
    pub(crate) fn open(folder: &Path, token: u64, ring: File, host: Host) -> io::Result<Self> {
        remove_dead_sockets(folder);
        let name = socket_name(token);
        let listener = with_address(folder, &name, |path| UnixListener::bind(path))?;
        let socket = Self(folder.join(name));
        fs::set_permissions(&socket.0, Permissions::from_mode(0o666))?;
        host.spawn(c"fdr-door", move || {
            for caller in listener.incoming() {
                match caller {
                    Ok(caller) => _ = serve(caller, token, &ring),
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        })?;
        Ok(socket)
    }
}

impl Drop for RingSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn serve(mut caller: UnixStream, token: u64, ring: &File) -> io::Result<()> {
    let mut given = [0; 8];
    // Anyone can connect, and must not keep the programs waiting.
    caller.set_read_timeout(Some(TIMEOUT / 4))?;
    if caller.read(&mut given)? == given.len() && u64::from_le_bytes(given) == token {
        let (mut space, files) = (
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
            [ring.as_fd()],
        );
        let mut message = SendAncillaryBuffer::new(&mut space);
        message.push(SendAncillaryMessage::ScmRights(&files));
        rustix::net::sendmsg(
            &caller,
            &[IoSlice::new(&[0])],
            &mut message,
            SendFlags::NOSIGNAL,
        )?;
    }
    Ok(())
}

/// Removes the sockets of supervisors that were killed. A recent one stays, since its owner may not be listening yet.
fn remove_dead_sockets(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = entry
            .metadata()
            .ok()
            .and_then(|it| it.modified().ok()?.elapsed().ok());
        if let Some(name) = entry
            .file_name()
            .to_str()
            .filter(|name| name.ends_with(".sock"))
            && age > Some(10 * TIMEOUT)
            && with_address(folder, name, connect)
                .is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Connects with a timeout, since the supervisor may be stopped with its backlog full.
fn connect(path: &Path) -> io::Result<UnixStream> {
    use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
    let socket = rustix::net::socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let socket = UnixStream::from(socket);
    socket.set_write_timeout(Some(TIMEOUT))?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

fn receive_ring(token: u64) -> Option<File> {
    let preloaded = std::env::var_os("LD_PRELOAD")?;
    let libraries = preloaded.as_bytes().split(|byte| b": ".contains(byte));
    let mut folders =
        libraries.filter_map(|library| Path::new(OsStr::from_bytes(library)).parent());
    let name = socket_name(token);
    let folder = folders.rfind(|folder| folder.is_absolute() && folder.join(&name).exists())?;
    let socket = with_address(folder, &name, connect).ok()?;
    rustix::net::send(&socket, &token.to_le_bytes(), SendFlags::NOSIGNAL).ok()?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(
        &socket,
        &mut [IoSliceMut::new(&mut [0])],
        &mut message,
        RecvFlags::CMSG_CLOEXEC,
    )
    .ok()?;
    message.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next().map(File::from),
        _ => None,
    })
}

/// Opens the ring that a value of [`VARIABLE`] names, and maps its head. `None` if its `fdr record` has ended.
pub fn open_ring(value: &[u8]) -> Option<(File, Mapping)> {
    let (token, path) = value.split_at_checked(17)?;
    let token = u64::from_str_radix(str::from_utf8(&token[..16]).ok()?, 16).ok()?;
    let check = |file: File| {
        let length = rustix::fs::fstat(&file).ok()?.st_size as usize / 8;
        let mapping = (length >= Head::WORDS)
            .then(|| Mapping::start_of(&file, Head::WORDS))?
            .ok()?;
        // The path may have passed to another process's file since.
        let is_ring =
            Head::open(mapping.words()).is_ok_and(|it| it.token() == token && it.words() <= length);
        is_ring.then_some((file, mapping))
    };
    let by_path = Mapping::open(Path::new(OsStr::from_bytes(path))).ok();
    by_path
        .and_then(check)
        .or_else(|| receive_ring(token).and_then(check))
}
