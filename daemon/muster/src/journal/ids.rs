//! The kinds of line that have a `MESSAGE_ID`, each explained in `systemd/muster.catalog`.

use std::fmt;

macro_rules! message_ids {
    ($($name:ident = $code:literal,)*) => {
        /// Operators match on these, so a code is never changed or used for something else.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum MessageId {
            $($name,)*
        }

        impl MessageId {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$name => $code,)*
                }
            }
        }
    };
}

message_ids! {
    Ready = "877512842fd9449cb740a3f5d8cfe078",
    Stopping = "5622a2d1d6454901be7154572337cde5",
    CannotRun = "7988f410303442d0904eb22878fa4221",
    Bug = "9f01ab56024848ad98e125edbe662e12",
    Reloaded = "991b7248b44045c9bc7d1c4a2bc4e6fb",
    ReloadRefused = "b6fe034503854383ad416de38dd97c2a",
    Unhealthy = "5693225be0ca4c229174f4ce6d602576",
    Recovered = "bcd7eba53b30451ea6875edda9c75b27",
    LinesDropped = "89fc0a45f732431289f07759684e5854",
    StoreFailing = "68ca72e62cb44906bea8384a2ed364f4",
    PortTaken = "666386d9610941999b378f0baaa835f9",
    NetworkUnserved = "6fab841635d74548952dc314028f27cf",
    RangeExhausted = "cf3a49373a8d4be8a68975eace2a5e46",
    AddressConflict = "e14c3b4a9f054ca6b61cf96ebede2464",
    RivalDhcpServer = "0342e47c6b8446549522e857ca21f5ca",
    MissingLoader = "5956416ed3be4eda987f221bf6396993",
    CannotNetboot = "8e9f4d9a26374ab585fa3572df360d8c",
    ImageUnusable = "f17997f68e744fbc82dd666b26ff76d8",
    RequestRefused = "b905f0b2a2b540ee9f9e75348ca2b206",
    Balancing = "7d1e5a40c3b94f0e9a6c28f1b5d7e303",
    NotBalancing = "a94c0b6e21d84c57b3e8f7052c6d19ab",
    BackendUp = "2f68d3b7e05a4d91864b1c9ae7f0524d",
    BackendDown = "c5037e9a4b6f42d8a1d05e83b92c7f16",
    NoBackend = "e8b2149d6c7343fa95f3a60d1e4b8c72",
    Discovered = "30072db1988545709fdd3fe84dc00378",
    WaitingForOrder = "e8d5313aa3414b878442d5e9a885211f",
    OrderExpired = "1bf8ae15231347f5841c246c67d5a405",
    NoDiskChosen = "316da966c90e48368351263da14cd35f",
    InstallFailed = "9c1479071e744c88b5da08bcc22fa929",
    DeadlinePassed = "7f5d6031fbf44d4fbcd25ac051738fc6",
    StepFailed = "5c0e2b8f7a914d63b1f4e9a27d3c6081",
    JoinFailed = "348ae5296a1b4461ab0847cb628932e7",
    Installed = "b3c49c7b3bb3431ebc3709d2bb20e361",
    Joined = "d21900a7ba2848d58692a37eb0d2a8b3",
    PowerFailing = "6b1f0c83d9e24a57a4c7e2915f38d0be",
    ClusterReady = "4e7a1d92c6b84f0385d2a9f3617be0c4",
    ClusterStalled = "d0935c7e18fa4b26a3c84e5b7291f6ad",
}

impl fmt::Display for MessageId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.code())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_catalog_explains_every_id_and_no_other() {
        let catalog = include_str!("../../../../systemd/muster.catalog");
        let entries: Vec<_> = catalog.split("\n-- ").skip(1).map(|entry| entry.split_once('\n').unwrap()).collect();
        let codes: Vec<_> = MessageId::ALL.iter().map(|id| id.code()).collect();
        assert_eq!(entries.iter().map(|(code, _)| *code).collect::<Vec<_>>(), codes);
        assert_eq!(codes.iter().collect::<HashSet<_>>().len(), codes.len());
        for (code, entry) in entries {
            assert!(entry.starts_with("Subject: ") && entry.contains("\nDefined-By: muster\n\n"), "{code}");
            let mut fields = entry.split('@').skip(1).step_by(2);
            assert!(fields.all(|field| ["MACHINE", "MAC", "CLUSTER"].contains(&field)), "{code}");
        }
    }
}
