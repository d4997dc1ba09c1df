//! Names what the descriptor of an open wait leads to.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStringExt;

use fdr_format::extension::WaitKind;
use fdr_ring::{LibcCall, MAX_TARGET_BYTES, OpenWait};

use crate::procfs;

/// The targets of one process.
#[derive(Default)]
pub struct Targets {
    /// The peer of each connected socket, or what is known of a Unix socket, by its inode. The tables are long, so they are read only if they are needed.
    peers: Option<HashMap<u64, String>>,
}

impl Targets {
    pub fn of(&mut self, tid: u32, wait: &OpenWait) -> Option<Vec<u8>> {
        use WaitKind::{FileLock, Read, Sync, Write};
        let has_descriptor = matches!(wait.call.kind(), FileLock | Read | Sync | Write)
            || wait.call == LibcCall::Close;
        let descriptor = u32::try_from(wait.number).ok().filter(|_| has_descriptor)?;
        let link = std::fs::read_link(format!("/proc/{tid}/fd/{descriptor}")).ok()?;
        let socket = link
            .to_str()
            .and_then(|it| it.strip_prefix("socket:[")?.strip_suffix(']'));
        if let Some(inode) = socket.filter(|_| wait.call != LibcCall::Accept) {
            let peers = self.peers.get_or_insert_with(|| peers(tid));
            if let Some(peer) = peers.get(&inode.parse().ok()?) {
                return Some(peer.clone().into_bytes());
            }
        }
        let mut path = link.into_os_string().into_vec();
        path.drain(..path.len().saturating_sub(MAX_TARGET_BYTES));
        Some(path)
    }
}

fn peers(tid: u32) -> HashMap<u64, String> {
    let tables = ["tcp", "tcp6", "udp", "udp6"].into_iter();
    let tables = tables.filter_map(|name| procfs::read(&format!("/proc/{tid}/net/{name}")));
    let peers = tables.flat_map(|text| text.lines().filter_map(peer).collect::<Vec<_>>());
    let unix = procfs::read(&format!("/proc/{tid}/net/unix")).unwrap_or_default();
    let peers = peers.map(|(inode, peer)| (inode, peer.to_string()));
    peers.chain(unix.lines().filter_map(unix_socket)).collect()
}

/// The inode and the path in a line of the table of Unix sockets. That shows no peer, so a client's end has no name.
fn unix_socket(line: &str) -> Option<(u64, String)> {
    let mut fields = line.split_whitespace();
    let inode = fields.nth(6)?.parse().ok()?;
    let path = Some(Vec::from_iter(fields).join(" ")).filter(|it| !it.is_empty());
    Some((inode, path.unwrap_or_else(|| "a Unix socket".into())))
}

/// The inode and the remote address in a line of such a table. An address is printed as words in the CPU's byte order.
fn peer(line: &str) -> Option<(u64, SocketAddr)> {
    let mut fields = line.split_whitespace();
    let ((address, port), inode) = (fields.nth(2)?.split_once(':')?, fields.nth(6)?);
    let word = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let words: Vec<_> = address
        .as_bytes()
        .chunks(8)
        .map(word)
        .collect::<Option<_>>()?;
    let bytes: Vec<_> = words.into_iter().flat_map(u32::to_ne_bytes).collect();
    let address = (<[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from))
        .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    let port = u16::from_str_radix(port, 16).ok().filter(|&it| it != 0)?;
    Some((
        inode.parse().ok()?,
        (address.ok()?.to_canonical(), port).into(),
    ))
}

#[test]
fn a_unix_socket_is_not_named_by_its_inode() {
    use std::os::unix::{fs::MetadataExt, net::UnixStream};
    let (end, _other) = UnixStream::pair().unwrap();
    let end = std::fs::File::from(std::os::fd::OwnedFd::from(end));
    let inode = end.metadata().unwrap().ino();
    assert_eq!(peers(std::process::id())[&inode], "a Unix socket");
}
