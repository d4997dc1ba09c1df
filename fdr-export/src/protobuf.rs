//! Appends protobuf fields to a buffer.

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;

/// Chains fields of a message.
pub(crate) trait Fields {
    fn integer(&mut self, field: u32, value: u64) -> &mut Self;

    fn fixed64(&mut self, field: u32, value: u64) -> &mut Self;

    /// A string, or bytes.
    fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) -> &mut Self;

    /// A nested message, whose fields `fill` appends.
    fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self;
}

impl Fields for Vec<u8> {
    #[inline(always)]
    fn integer(&mut self, field: u32, value: u64) -> &mut Self {
        varint(self, u64::from(field) << 3 | VARINT);
        varint(self, value);
        self
    }

    fn fixed64(&mut self, field: u32, value: u64) -> &mut Self {
        varint(self, u64::from(field) << 3 | FIXED64);
        self.extend(value.to_le_bytes());
        self
    }

    fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.message(field, |out| out.extend_from_slice(bytes.as_ref()))
    }

    #[inline(always)]
    fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        varint(self, u64::from(field) << 3 | DELIMITED);
        // Nearly every message is short enough for one byte of length.
        let at = self.len();
        self.push(0);
        fill(self);
        match self.len() - at - 1 {
            length @ ..0x80 => self[at] = length as u8,
            length => widen_length(self, at, length),
        }
        self
    }
}

#[inline(always)]
fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[cold]
fn widen_length(out: &mut Vec<u8>, at: usize, length: usize) {
    let mut encoded = Vec::new();
    varint(&mut encoded, length as u64);
    out.splice(at..=at, encoded);
}
