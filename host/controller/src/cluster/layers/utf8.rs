//! Replaces the bytes of a body that are not UTF-8.
//!
//! The API server stores and returns such bytes inside `managedFields`. kube reads a reply as
//! text, so one tenant's object would otherwise fail every list and watch of its kind.

use bytes::Bytes;

#[derive(Default)]
pub struct Utf8Repair {
    /// The end of the last chunk, which may be half of a character.
    held_back: Vec<u8>,
}

impl Utf8Repair {
    /// Nothing is held back at the end of a body, because JSON ends in ASCII.
    pub fn repair(&mut self, chunk: Bytes) -> Bytes {
        if self.held_back.is_empty() && str::from_utf8(&chunk).is_ok() {
            return chunk;
        }
        let mut bytes = std::mem::take(&mut self.held_back);
        bytes.extend_from_slice(&chunk);
        // An ASCII byte is never a part of a longer character, so it is safe to cut after one.
        let cut = bytes.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1);
        self.held_back = bytes.split_off(cut);
        String::from_utf8_lossy(&bytes).into_owned().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_byte_is_replaced_and_a_character_may_span_chunks() {
        let body = b"\"\xc3\xa9\xff\xe2\x82\xac\"";
        for size in 1..=body.len() {
            let mut utf8 = Utf8Repair::default();
            let repaired: Vec<u8> =
                body.chunks(size).flat_map(|chunk| utf8.repair(chunk.into())).collect();
            assert_eq!(repaired, "\"é\u{fffd}€\"".as_bytes());
        }
    }
}
