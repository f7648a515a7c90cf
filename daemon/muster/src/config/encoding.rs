//! Text as editors save it.

/// Text with `\n` line ends and no byte order mark.
pub struct Decoded {
    pub text: String,
    /// The offset of the first stand-in for bytes that were not text.
    pub first_invalid: Option<usize>,
}

/// Reads UTF-8, or UTF-16 with a byte order mark, which is what PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Decoded {
    let (text, is_valid) = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => (String::from_utf8_lossy(bytes).into_owned(), str::from_utf8(bytes).is_ok()),
    };
    // Files joined with `cat` keep a mark at the start of each part.
    let text =
        text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    let first_invalid = text.find(|c| c == '\0' || (!is_valid && c == char::REPLACEMENT_CHARACTER));
    Decoded { text, first_invalid }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    const LONE_SURROGATE: u16 = 0xd800;
    let units: Vec<u16> = bytes.chunks(2).map(|pair| pair.try_into().map_or(LONE_SURROGATE, unit)).collect();
    (String::from_utf16_lossy(&units), String::from_utf16(&units).is_ok())
}
