//! Names that nobody typed. On some Dell firmware, shim 15.8 makes one of the boot entry's label
//! and asks for that in place of its second stage.

use muster_core::text::printable;
use tracing::warn;

use crate::{
    boot_files::{Name, Visit},
    journal::MessageId,
};

const DELL_LABELS: [&str; 2] = ["Onboard", "USB"];

pub(super) fn interpret(visit: &Visit, path: &str) -> Name {
    let shown = escaped(path);
    let meant = visit.awaited_second_stage().filter(|_| is_dell_label(path));
    let taken = meant.map(|loader| format!(", taken to mean {loader}")).unwrap_or_default();
    let ((mac, ip), id) = (visit.mac_and_ip(), MessageId::CannotNetboot);
    warn!(
        mac, ip, stage = "loader", %id, topic = meant.is_some(),
        "asked TFTP for the junk name \"{shown}\"{taken}; shim 15.8 does that on some Dell firmware, \
         so give the profile another `shim`"
    );
    meant.map_or(Name::Unknown(shown), |loader| Name::Loader { loader, folder: None })
}

pub(super) fn is_junk(path: &str) -> bool {
    !path.chars().all(is_plain)
}

fn is_plain(c: char) -> bool {
    matches!(c, ' '..='~')
}

/// One odd character and the label's first word, in any folder.
pub(super) fn is_dell_label(path: &str) -> bool {
    let mut file = path.rsplit(['/', '\\']).next().unwrap_or(path).chars();
    file.next().is_some_and(|first| !is_plain(first))
        && DELL_LABELS.iter().any(|label| file.as_str().eq_ignore_ascii_case(label))
}

pub(super) fn escaped(path: &str) -> String {
    let escape = |c: char| match u8::try_from(c) {
        _ if is_plain(c) => c.to_string(),
        Ok(byte) => format!("\\x{byte:02x}"),
        Err(_) => c.escape_unicode().to_string(),
    };
    printable(&path.chars().map(escape).collect::<String>(), 100)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_odd_character_and_a_known_label_is_dells_pattern() {
        for path in ["êOnboard", "node/\u{7}USB", "\\node\\\u{fffd}onboard"] {
            assert!(is_dell_label(path), "{path}");
        }
        for path in ["Onboard", "xUSB", "êêUSB", "êOnboard.efi", "êUSB/", "ê", ""] {
            assert!(!is_dell_label(path), "{path}");
        }
    }

    #[test]
    fn a_junk_name_is_shown_in_one_short_line_of_ascii() {
        assert_eq!(escaped("a/ê\n\u{202e}"), r"a/\xea\x0a\u{202e}");
        assert_eq!(escaped(&"ê".repeat(500)).chars().count(), 101);
    }
}
