//! Why a BMC did not do as it was asked.

use std::fmt::Display;

use muster_core::{power::FaultKind, text::printable};

/// Its text names the cause and, where there is one, the mend. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Fault {
    pub kind: FaultKind,
    text: String,
}

macro_rules! constructors {
    ($($name:ident: $kind:ident,)*) => {$(
        pub fn $name(text: impl Display) -> Self {
            Self::new(FaultKind::$kind, text)
        }
    )*};
}

impl Fault {
    /// `text` may quote the BMC.
    pub fn new(kind: FaultKind, text: impl Display) -> Self {
        Self { kind, text: printable(text.to_string().trim(), 600) }
    }

    constructors! {
        login_refused: LoginRefused,
        untrusted: Untrusted,
        unreachable: Unreachable,
        busy: Busy,
        not_found: NotFound,
        unsupported: Unsupported,
        misconfigured: Misconfigured,
        failed: Failed,
    }
}
