//! Which connection a socket is an end of, in terms that both ends agree on, and who its peer is.

use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrAny, SocketFlags, SocketType, sockopt,
};

use super::descriptors::{Class, Descriptor};
use super::targets::Target;

pub const PAIR: &[u8] = b"socketpair";

/// `None` while it may yet get a peer. The target of a socket that has none is its own address.
pub fn identify(socket: BorrowedFd, inode: u64, target: &mut Target) -> Option<Descriptor> {
    let alone = Descriptor::new(Class::Other, &[inode], false);
    let Ok(own) = net::getsockname(socket) else {
        return Some(alone);
    };
    let Ok(Some(peer)) = net::getpeername(socket) else {
        let is_stream = sockopt::socket_type(socket) == Ok(SocketType::STREAM);
        if is_stream && sockopt::socket_acceptconn(socket) == Ok(false) {
            return None;
        }
        name(&own, target);
        return Some(alone);
    };
    let has_named_peer = name(&peer, target);
    if let (Some(own), Some(peer)) = (internet(&own), internet(&peer)) {
        let [first, second] = [own.min(peer), own.max(peer)].map(words);
        let both = [first, second];
        return Some(Descriptor::new(
            Class::Socket,
            both.as_flattened(),
            own > peer,
        ));
    }
    if own.address_family() != AddressFamily::UNIX {
        return Some(alone);
    }
    // A Unix connection goes by its client's inode, which the server can ask for. The server has none until it accepts.
    let is_named = name(&own, target);
    if has_named_peer {
        name(&peer, target);
    } else if !is_named {
        target.set(PAIR);
    }
    let first = match (is_named, has_named_peer) {
        (false, true) => inode,
        _ => match peer_inode(inode) {
            Some(0) if has_named_peer => return None,
            Some(0) | None => inode,
            Some(peer) if is_named && !has_named_peer => peer,
            Some(peer) => peer.min(inode),
        },
    };
    Some(unix_end(first, inode))
}

/// The end with this `inode` of the Unix connection that goes by the inode `first`.
pub fn unix_end(first: u64, inode: u64) -> Descriptor {
    Descriptor::new(Class::Socket, &[first], inode != first)
}

/// A server that listens on IPv6 sees its IPv4 clients under mapped addresses.
fn internet(address: &SocketAddrAny) -> Option<SocketAddr> {
    let address = SocketAddr::try_from(address.clone()).ok()?;
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

fn words(address: SocketAddr) -> [u64; 3] {
    let bits = match address.ip() {
        IpAddr::V4(ip) => ip.to_bits().into(),
        IpAddr::V6(ip) => ip.to_bits(),
    };
    [bits as u64, (bits >> 64) as u64, address.port().into()]
}

/// Makes `address` the target, and says whether it names anything.
pub fn name(address: &SocketAddrAny, target: &mut Target) -> bool {
    target.set(b"");
    if let Some(address) = internet(address) {
        let _ = write!(target, "{address}");
    } else if address.address_family() == AddressFamily::UNIX {
        // SAFETY: so many of its bytes are set.
        let bytes = unsafe {
            std::slice::from_raw_parts(address.as_ptr().cast::<u8>(), address.addr_len() as usize)
        };
        match bytes
            .get(size_of::<libc::sa_family_t>()..)
            .unwrap_or_default()
        {
            [0, name @ ..] => [b"@", name].into_iter().for_each(|it| target.push(it)),
            path => target.set(path.split(|&it| it == 0).next().unwrap_or_default()),
        }
    }
    !target.as_bytes().is_empty()
}

/// The inode of a Unix socket's peer, or 0 if that is closed or not yet accepted. See sock_diag(7).
fn peer_inode(inode: u64) -> Option<u64> {
    /// A kernel that lacks the module would try to load it each time.
    static FAILURES: AtomicU32 = AtomicU32::new(0);
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const UDIAG_SHOW_PEER: u32 = 4;
    const UNIX_DIAG_PEER: u16 = 2;
    let halves = |[low, high]: [u16; 2]| {
        let ([a, b], [c, d]) = (low.to_ne_bytes(), high.to_ne_bytes());
        [a, b, c, d]
    };
    if FAILURES.fetch_add(1, Relaxed) >= 64 {
        return None;
    }
    // A `nlmsghdr`, and a `unix_diag_req` for any state and without a cookie.
    let mut request =
        [40, 0, 0, 0, 0, !0, inode as u32, UDIAG_SHOW_PEER, !0, !0].map(u32::to_ne_bytes);
    request[1] = halves([SOCK_DIAG_BY_FAMILY, libc::NLM_F_REQUEST as u16]);
    request[4] = [libc::AF_UNIX as u8, 0, 0, 0];
    let (family, protocol) = (AddressFamily::NETLINK, Some(net::netlink::SOCK_DIAG));
    let kernel = net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol).ok()?;
    net::send(&kernel, request.as_flattened(), SendFlags::empty()).ok()?;
    let mut reply = [[0; 4]; 32];
    net::recv(&kernel, reply.as_flattened_mut(), RecvFlags::DONTWAIT).ok()?;
    // A `nlmsghdr`, a `unix_diag_msg`, and the attributes, of which the one that was asked for comes first.
    (reply[1][..2] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()).then_some(())?;
    FAILURES.store(0, Relaxed);
    let has_peer = reply[8] == halves([8, UNIX_DIAG_PEER]);
    Some(u64::from(has_peer) * u64::from(u32::from_ne_bytes(reply[9])))
}
