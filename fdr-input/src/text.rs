//! Decodes text.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads `input` as valid UTF-8, without its byte-order mark.
///
/// Text is UTF-8 unless the mark says UTF-16. Invalid bytes become U+FFFD, and line ends stay as they are.
pub fn decode_text(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> String {
        std::io::read_to_string(decode_text(bytes)).unwrap()
    }

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        let marked = "\u{feff}é\r\n";
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        let forms: [Vec<u8>; 4] = [
            "é\r\n".into(),
            marked.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in forms {
            assert_eq!(decoded(&bytes), "é\r\n");
        }
    }

    #[test]
    fn invalid_bytes_are_replaced() {
        assert_eq!(decoded(b"a\xe9b\xc3"), "a\u{fffd}b\u{fffd}");
    }
}
