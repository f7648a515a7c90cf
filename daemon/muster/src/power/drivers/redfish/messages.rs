//! What an answer's body says of the outcome, which its status may belie.

use std::fmt;

use serde_json::Value;

use crate::power::drivers::web::Answer;

/// iLO wraps even these in an `error`, and gives no severity.
const HARMLESS: [&str; 5] = ["Success", "Created", "NoOperation", "ResetRequired", "SystemResetRequired"];
const PASSING: [&str; 9] = [
    // iLO, while the machine tests itself.
    "UnableToModifyDuringSystemPOST",
    "InvalidOperationForSystemState",
    // iDRAC: not ready, out of sessions, and asked for `On` just after an off.
    "SYS518",
    "RAC0218",
    "ActionParameterValueConflict",
    "ServiceTemporarilyUnavailable",
    "ResourceInUse",
    "SessionLimitExceeded",
    "CreateLimitReachedForResource",
];
const MOST_QUOTED: usize = 3;

/// Those that are not harmless.
pub struct Messages(Vec<Message>);

struct Message {
    /// Without its registry and version.
    id: String,
    text: String,
}

impl Messages {
    pub fn of(answer: &Answer) -> Self {
        let body: Value = answer.json().unwrap_or_default();
        let error = &body["error"];
        let mut entries = extended(error);
        if entries.is_empty() && error.is_object() {
            entries.push(error);
        }
        // Beside a success, a warning is about some property, which is then read back.
        let counts = |entry: &&Value| !answer.status.is_success() || severity(entry) == Some("Critical");
        entries.extend(extended(&body).into_iter().filter(counts));
        entries.retain(|entry| !matches!(severity(entry), Some("OK" | "Informational")) || !answer.status.is_success());
        let messages = entries.into_iter().map(|entry| {
            let first = |keys: [&str; 2]| keys.iter().find_map(|key| entry[key].as_str()).unwrap_or_default();
            let id = first(["MessageId", "code"]).rsplit('.').next().unwrap_or_default();
            Message { id: id.to_owned(), text: first(["Message", "message"]).to_owned() }
        });
        Self(messages.filter(|message| !HARMLESS.contains(&&*message.id)).collect())
    }

    pub fn tell_of_failure(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn tell_to_wait(&self) -> bool {
        self.0.iter().any(|message| PASSING.contains(&&*message.id))
    }
}

impl fmt::Display for Messages {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted =
            self.0.iter().take(MOST_QUOTED).map(|Message { id, text }| match id.is_empty() || text.is_empty() {
                true => format!("{text}{id}"),
                false => format!("{text} ({id})"),
            });
        out.write_str(&quoted.collect::<Vec<_>>().join("; "))
    }
}

/// Some give one message in place of a list.
fn extended(holder: &Value) -> Vec<&Value> {
    match &holder["@Message.ExtendedInfo"] {
        Value::Array(list) => list.iter().collect(),
        one @ Value::Object(_) => vec![one],
        _ => Vec::new(),
    }
}

fn severity(entry: &Value) -> Option<&str> {
    entry["MessageSeverity"].as_str().or(entry["Severity"].as_str())
}
