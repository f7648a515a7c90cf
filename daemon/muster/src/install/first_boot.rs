//! A system that finishes its install in its first boot, as CoreOS does. `templates/ignition-first-boot.sh` is the other side.

use muster_core::{
    lifecycle::{Outcome, Step},
    text::log_tail,
};

use crate::ssh::{Session, SshError};

const HOW_FAR: &str = r#"cd /etc/muster/first-boot 2>/dev/null || exit 0; tail -n 40 /var/log/muster-first-boot.log; echo; echo "first-boot-failure=$(cat failed 2>/dev/null)""#;
const FAILURE: &str = "first-boot-failure";

/// `None` once nothing is left to do.
pub(super) async fn unfinished(session: &Session) -> Result<Option<Outcome>, SshError> {
    let answer = session.run(HOW_FAR, &[]).await?;
    Ok(answer.value(FAILURE).map(|failure| match failure {
        "" => Outcome::Trouble("the system is up, and still installing its packages or running its scripts".to_owned()),
        _ => Outcome::Failed {
            step: Step::Reboot,
            cause: format!("{failure}; mend it there, and run `systemctl restart muster-first-boot`"),
            log: log_tail(answer.output.rsplit_once(FAILURE).map_or("", |(log, _)| log)),
        },
    }))
}
