//! Compresses packets where needed, to keep a trace within three times its log's size.
//!
//! Ordinary calls take about twice their records' bytes, and are left alone, which is much faster.
//! Incomplete calls and stacks with much inlining take more, so their packets are deflated.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::packet::packet;
use crate::protobuf::Fields;

/// A field of `TracePacket`.
const COMPRESSED_PACKETS: u32 = 50;
/// The format asks that a compressed packet stay under 512 KB.
const MAX_DEFLATED_BYTES: usize = 500_000;
const CHUNK_BYTES: usize = 256 << 10;

/// Deflates `packets` if they are too large for the `log_bytes` that they stand for.
pub(super) fn compact(packets: &mut Vec<u8>, log_bytes: usize) {
    // The limit is 2.75 times the log, which leaves room for the names and tracks.
    if packets.len() <= log_bytes / 4 * 11 {
        return;
    }
    let plain = std::mem::take(packets);
    let mut rest = &plain[..];
    while !rest.is_empty() {
        let mut size = 0;
        while size < rest.len().min(CHUNK_BYTES) {
            size += first_packet_size(&rest[size..]);
        }
        let (chunk, later) = rest.split_at(size);
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        match encoder.write_all(chunk).and_then(|()| encoder.finish()) {
            Ok(deflated) if deflated.len() < chunk.len().min(MAX_DEFLATED_BYTES) => {
                packet(packets, |out| _ = out.bytes(COMPRESSED_PACKETS, deflated));
            }
            _ => packets.extend_from_slice(chunk),
        }
        rest = later;
    }
}

/// A packet is a byte of tag, a varint of length, and the content.
fn first_packet_size(packets: &[u8]) -> usize {
    let digits = packets[1..]
        .iter()
        .take_while(|&&byte| byte >= 0x80)
        .count()
        + 1;
    let high_first = packets[1..=digits].iter().rev();
    1 + digits + high_first.fold(0, |length, &byte| length << 7 | usize::from(byte & 0x7f))
}
