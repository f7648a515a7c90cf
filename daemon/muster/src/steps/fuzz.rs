//! Checks of what a machine says about a step.

use muster_core::{facts::InstallId, lifecycle::TryId};

use super::standing::Standing;
use crate::fuzz::{Parser, lossy, seeds};

const ID: TryId = TryId(InstallId(7));

pub const STANDING: Parser = Parser {
    name: "step-standing",
    check: |input| {
        let answer = lossy(input);
        let Some(standing) = Standing::read(&answer, ID) else { return false };
        assert!(answer.ends_with(standing.tail));
        // A step's own output cannot change the verdict.
        let forged = format!("{answer}\n{ID} {} ended 0\n", standing.size ^ 1);
        assert_eq!(Standing::read(&forged, ID).map(|it| it.size), Some(standing.size));
        true
    },
    seeds: || {
        seeds(&["running", "ended 3", "ended late", "lost"].map(|state| format!("Welcome\n{ID} 4 {state}\nlog\n")))
    },
};
