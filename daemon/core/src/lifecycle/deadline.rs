//! Every wait on work in progress ends.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Change, Clock, Declared, Note, Part, Record, Runtime, Standing, State, Step, Trigger};

pub(super) fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// Something that should happen within `limit` of `from`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wait {
    from: Timestamp,
    limit: Duration,
    /// `None` where nothing fails, because no work was in progress.
    step: Option<Step>,
    pub(super) expected: &'static str,
}

impl Wait {
    fn ends(&self, clock: Clock) -> Timestamp {
        after(self.from.max(clock.listening_since), self.limit)
    }
}

impl Record {
    /// When the present wait runs out.
    pub fn deadline(&self, declared: &Declared, clock: Clock) -> Option<Timestamp> {
        self.waits(declared).iter().filter(|wait| wait.step.is_some()).map(|wait| wait.ends(clock)).min()
    }

    /// Whether [`super::Input::Tick`] would change anything.
    pub fn is_due(&self, declared: &Declared, clock: Clock) -> bool {
        self.order.as_ref().is_some_and(|order| clock.now >= order.expires)
            || self.has_other_cards(declared)
            || self.rescue_is_due(clock)
            || (self.power.is_put_off && !self.lacks_berth(declared))
            || self.may_leave_installed(declared)
            || self.waits(declared).iter().any(|wait| clock.now >= wait.ends(clock))
    }

    /// The main wait comes first.
    pub(super) fn waits(&self, declared: &Declared) -> Vec<Wait> {
        if self.in_rescue().is_some() {
            return Vec::new();
        }
        let limits = &declared.timeouts;
        let wait = |from: Option<Timestamp>, limit, step, expected| {
            from.and(from.max(self.rescue_ended)).map(|from| Wait { from, limit, step, expected })
        };
        let heard = self.boot().map(|boot| boot.heard);
        let waits = match self.state {
            State::Discovered | State::Joined | State::Failed => vec![],
            State::Pending => {
                vec![wait(
                    self.started(),
                    limits.boot,
                    Some(Step::Boot),
                    "it to boot from the network, now that it is on",
                )]
            }
            // The machine itself ends a try at its timeout. This is for one that cannot be asked.
            State::Installed => Vec::from_iter(self.current_try().map(|current| {
                let from = self.since.max(Some(current.due));
                wait(
                    from,
                    current.timeout.saturating_add(limits.reboot),
                    Some(Step::Setup),
                    "its post-install step to end",
                )
            })),
            State::Booting if self.part(declared) == Some(Part::Agent) => {
                vec![wait(self.since, limits.boot, Some(Step::Boot), "its agent to fetch its root file system")]
            }
            State::Installing if self.is_handed_over() => {
                vec![wait(self.since, limits.install, Some(Step::Install), "OpenShift's installer to make it a node")]
            }
            State::Booting => vec![wait(self.since, limits.boot, Some(Step::Boot), "the event `ssh-ready`")],
            State::AwaitingInstall if declared.runtime == Some(Runtime::Custom) => match self.trigger() {
                // It may send no heartbeats, so its silence says nothing.
                _ if self.hold.is_some() => vec![],
                Some(Trigger::Due(since)) => {
                    vec![wait(Some(since), limits.boot, Some(Step::Order), "an SSH login, to run `on_ssh_ready`")]
                }
                // The second ends the wait on a runtime that only ever repeats `ssh-ready`.
                Some(Trigger::Started(at)) => vec![
                    wait(heard.max(Some(at)), limits.silence, Some(Step::Install), "the event `install-start`"),
                    wait(Some(at), limits.install, Some(Step::Order), "`install-start` to follow `on_ssh_ready`"),
                ],
                None => vec![wait(heard, limits.silence, Some(Step::Install), "the event `install-start`")],
            },
            State::AwaitingInstall if self.instruction().is_some() => {
                let instructed = self.boot().and_then(|boot| boot.instructed);
                vec![wait(
                    instructed,
                    limits.boot,
                    Some(Step::Order),
                    "the installer to take its order and post `install-start`",
                )]
            }
            State::AwaitingInstall => vec![wait(heard, limits.silence, None, "an order")],
            State::Installing => {
                let restarted = self.install.as_ref().and_then(|install| install.restarted);
                // Only a runtime that sends boot ids is known to send heartbeats.
                let heartbeat =
                    self.boot().filter(|boot| boot.id.is_some() && restarted.is_none()).map(|boot| boot.heard);
                let unfinished = "the installed system to answer, since it restarted before it reported `completed` (its disk may be half written)";
                vec![
                    wait(restarted, limits.reboot, Some(Step::Install), unfinished),
                    wait(self.since, limits.install, Some(Step::Install), "the event `completed`"),
                    wait(heartbeat, limits.silence, Some(Step::Install), "another event from the installer"),
                ]
            }
            State::Rebooting => {
                vec![wait(self.since, limits.reboot, Some(Step::Reboot), "the installed system to answer over SSH")]
            }
            State::Joining => {
                let expected = match self.standing() {
                    Some(Standing::Founding) => "`kubeadm init` to succeed",
                    Some(Standing::Joining) => "its node to join",
                    _ => "its node to be Ready",
                };
                vec![wait(self.called, limits.join, Some(Step::Join), expected)]
            }
        };
        let draining = self.seat.as_ref().filter(|seat| seat.standing == Standing::Draining).map(|seat| seat.since);
        waits
            .into_iter()
            .chain([wait(draining, limits.join, Some(Step::Drain), "its node to be drained")])
            .flatten()
            .collect()
    }
}

impl Change<'_> {
    pub(super) fn tick(&mut self, log: Vec<String>) {
        self.notice_silent_rescue();
        if self.record.may_leave_installed(self.declared) {
            return self.go_on_from_installed();
        }
        let clock = self.context.clock;
        let Some(wait) = self.record.waits(self.declared).into_iter().find(|wait| self.now >= wait.ends(clock)) else {
            // The configuration may have changed since the disk was chosen.
            if self.record.state == State::AwaitingInstall {
                self.plan();
            }
            return;
        };
        let Some(step) = wait.step else {
            self.notes.push(Note::RuntimeGone);
            return self.enter(State::Pending);
        };
        if step == Step::Drain {
            return self.give_up_drain(wait.limit);
        }
        let limit = SignedDuration::try_from(wait.limit).unwrap_or(SignedDuration::MAX);
        let mut cause = format!("waited {limit:#} for {}", wait.expected);
        if let Some(seen) = &self.record.last_seen {
            cause += &format!("; last seen at {:.0}: {}", seen.at, seen.what);
        }
        if let Some(trouble) = &self.record.trouble {
            cause += &format!("; last try: {trouble}");
        }
        if let Some(doubt) = self.record.power.start.as_ref().and_then(|start| start.trouble.as_ref()) {
            cause += &format!("; {doubt}");
        }
        if step == Step::Reboot
            && self.record.facts.as_ref().is_some_and(|facts| facts.disks.len() > 1)
            && let Some(disk) = self.record.install.as_ref().and_then(|install| install.disk.as_ref())
        {
            cause += &format!("; it has several disks, and its firmware must try {disk} first");
        }
        // Nothing would try these again by itself, so they are final.
        let provisional = !matches!(step, Step::Order | Step::Setup | Step::Join);
        self.fail(step, cause, log, provisional);
    }
}
