//! What async-tftp will make of a packet to port 69. It keeps its own parser private, and says nothing
//! of what it drops.

const READ: u16 = 1;
const WRITE: u16 = 2;
const MODES: [&[u8]; 3] = [b"octet", b"netascii", b"mail"];
/// RFC 2347's limit.
const LONGEST_REQUEST: usize = 512;
/// What follows option 67, when a ROM reads past its end.
const END_OF_DHCP_OPTIONS: u8 = 0xff;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Request {
    Understood {
        is_octet: bool,
    },
    /// It is dropped for its name alone. This packet, with the name in UTF-8, will be understood.
    Mended(Vec<u8>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("it is neither a read nor a write request")]
    NoRequest,
    #[error("it is cut short")]
    CutShort,
    #[error("its mode is unknown")]
    Mode,
    #[error("its options are not pairs of words")]
    Options,
    #[error("its name is not UTF-8, and it is longer than {LONGEST_REQUEST} bytes")]
    TooLong,
}

impl Request {
    pub fn parse(packet: &[u8]) -> Result<Self, Malformed> {
        let (opcode, body) = packet.split_first_chunk().ok_or(Malformed::CutShort)?;
        if !matches!(u16::from_be_bytes(*opcode), READ | WRITE) {
            return Err(Malformed::NoRequest);
        }
        let words: Vec<&[u8]> = body.split(|byte| *byte == 0).collect();
        let [name, mode, options @ .., []] = &words[..] else { return Err(Malformed::CutShort) };
        if !MODES.iter().any(|known| mode.eq_ignore_ascii_case(known)) {
            return Err(Malformed::Mode);
        }
        if options.len() % 2 == 1 || options.iter().any(|word| str::from_utf8(word).is_err()) {
            return Err(Malformed::Options);
        }
        if str::from_utf8(name).is_ok() {
            return Ok(Self::Understood { is_octet: mode.eq_ignore_ascii_case(b"octet") });
        }
        if packet.len() > LONGEST_REQUEST {
            return Err(Malformed::TooLong);
        }
        // As Latin-1, so that the log can still show each byte.
        let meant = name.strip_suffix(&[END_OF_DHCP_OPTIONS]).unwrap_or(name);
        let meant: String = meant.iter().copied().map(char::from).collect();
        Ok(Self::Mended([opcode, meant.as_bytes(), &body[name.len()..]].concat()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mended_request_keeps_its_options_and_is_never_mended_again() {
        for (name, meant) in [(&b"a/b.efi\xff"[..], "a/b.efi"), (b"\xeaUSB", "êUSB"), (b"\xff\xff", "ÿ"), (b"\xff", "")]
        {
            let packet = |name: &[u8]| [b"\0\x01", name, b"\0Octet\0tsize\x000\0"].concat();
            assert_eq!(Request::parse(&packet(name)), Ok(Request::Mended(packet(meant.as_bytes()))));
            assert_eq!(Request::parse(&packet(meant.as_bytes())), Ok(Request::Understood { is_octet: true }));
        }
    }

    #[test]
    fn each_kind_of_malformed_packet_has_its_reason() {
        let long = [&b"\0\x01"[..], &[0xea; 600], b"\0octet\0"].concat();
        for (packet, why) in [
            (&b"\0"[..], Malformed::CutShort),
            (b"\0\x01name\0", Malformed::CutShort),
            (b"\0\x01name\0octet", Malformed::CutShort),
            (b"\0\x04\0\x01", Malformed::NoRequest),
            (b"\0\x01name\0binary\0", Malformed::Mode),
            (b"\0\x01name\0octet\0tsize\0", Malformed::Options),
            (b"\0\x01name\0octet\0tsize\0\xff\0", Malformed::Options),
            (&long, Malformed::TooLong),
        ] {
            assert_eq!(Request::parse(packet), Err(why), "{}", packet.escape_ascii());
        }
    }
}
