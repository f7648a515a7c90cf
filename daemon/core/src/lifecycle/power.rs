//! What is remembered of a machine's power: the netboot that its order is owed, and an off that must last.

use std::fmt;

use crate::schema::Time;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Declared, Note, Record, Refusal, State, Step, deadline::after};
use crate::power::PowerState;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PowerRecord {
    pub start: Option<Start>,
    pub held_off: Option<HeldOff>,
    /// It was on at the last look. Kept only where a peer may fence it.
    pub was_on: bool,
    /// The start waits until its cluster has something for it to boot.
    pub is_put_off: bool,
}

/// Bringing an ordered machine to a netboot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub stage: StartStage,
    /// Why it is not made yet or, once it is, why it may not work.
    pub trouble: Option<String>,
    pub troubled_since: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StartStage {
    Restart,
    /// If it is on, it is on its way already.
    IfOff,
    /// muster has switched it off, and switches it on again whatever becomes of the order.
    Cut,
    Made(Timestamp),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HeldOff {
    pub by: Switcher,
    #[schemars(with = "Time")]
    pub at: Timestamp,
    /// If it is on after that, somebody has switched it on.
    pub was_seen_off: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Switcher {
    Operator,
    /// Through muster's Redfish service.
    Peer,
    /// Through its own BMC, where that is used for fencing.
    Outsider,
    /// It was the bootstrap machine.
    Cluster,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PowerInput {
    /// Follows an order.
    Start,
    /// The operator will see to the netboot.
    NoStart,
    /// Before muster switches it off for a start. Refused if that is no longer due.
    Cutting,
    /// With why it may not netboot all the same.
    Started {
        doubt: Option<String>,
    },
    /// It was on, and needed no restart.
    LeftOn,
    NotStarted {
        cause: String,
        may_pass: bool,
    },
    /// Before the BMC is asked, so that nothing undoes it meanwhile.
    Commanded {
        action: Action,
        by: Switcher,
    },
    /// The off that was commanded at this time has never reached the BMC.
    NotSent(Timestamp),
    /// Before the off of a cycle, so that the on follows even after a crash.
    Cycling,
    /// muster has switched it to what is wanted.
    Kept(PowerState),
    Seen {
        state: PowerState,
        may_be_fenced: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    On,
    Off,
    Shutdown,
    /// Off if it is on, and then on.
    Cycle,
}

impl Action {
    pub fn ends(self) -> PowerState {
        if matches!(self, Self::On | Self::Cycle) { PowerState::On } else { PowerState::Off }
    }
}

impl fmt::Display for Switcher {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Operator => "an operator",
            Self::Peer => "a Redfish client",
            Self::Cluster => "the end of its cluster's bootstrap",
            Self::Outsider => "a fencing peer or a power cut",
        })
    }
}

impl Start {
    fn at(stage: StartStage) -> Self {
        Self { stage, trouble: None, troubled_since: None }
    }
}

impl PowerRecord {
    /// Whether [`PowerInput::Seen`] would change anything.
    pub fn is_news(&self, state: PowerState, may_be_fenced: bool) -> bool {
        let is_on = state == PowerState::On;
        self.held_off.is_some_and(|held| held.was_seen_off == is_on) || self.was_on != (is_on && may_be_fenced)
    }
}

impl Record {
    /// Never `Made`.
    pub fn due_start(&self) -> Option<StartStage> {
        let stage = self.power.start.as_ref()?.stage;
        // A restart would cut its drain short.
        let must_wait = (self.must_leave_first() || self.power.is_put_off) && stage != StartStage::Cut;
        Some(stage).filter(|_| !must_wait && !matches!(stage, StartStage::Made(_)))
    }

    /// Whether its order is held up by its start, or has failed there.
    pub fn awaits_its_bmc(&self) -> bool {
        self.start_in_words().is_some() || self.failure.as_ref().is_some_and(|failure| failure.step == Step::Power)
    }

    /// Whether a start may switch it off now.
    pub fn may_be_restarted(&self) -> bool {
        matches!(self.due_start(), Some(StartStage::Restart | StartStage::Cut))
            && self.state == State::Pending
            && self.order.is_some()
    }

    pub(super) fn started(&self) -> Option<Timestamp> {
        match self.power.start.as_ref()?.stage {
            StartStage::Made(at) => Some(at),
            _ => None,
        }
    }

    /// Whether it is doing something that a loss of power would spoil.
    pub fn is_at_work(&self, declared: &Declared) -> bool {
        let may_be_writing = self.is_writing()
            && !self.has_failed_for_good()
            && self.install.as_ref().is_some_and(|install| !install.completed && install.restarted.is_none());
        self.must_leave_first()
            || match self.state {
                State::Installing | State::Rebooting => true,
                State::Installed => self.current_try().is_some() || self.may_leave_installed(declared),
                State::Joining => !self.awaits_call(),
                State::Failed => may_be_writing,
                _ => false,
            }
    }

    /// From its order or its netboot to the end of its join. A rescue counts too.
    pub fn is_in_install(&self, declared: &Declared) -> bool {
        let is_on_its_way = match self.state {
            State::Booting | State::Joining => true,
            State::AwaitingInstall => self.hold.is_none(),
            _ => false,
        };
        let is_rescued = self.rescue_request.is_some() || self.in_rescue().is_some();
        is_on_its_way || is_rescued || self.order.is_some() || self.is_at_work(declared)
    }

    /// For a status, while the start is what the machine waits for.
    pub(super) fn start_in_words(&self) -> Option<String> {
        self.due_start().filter(|stage| self.state == State::Pending || *stage == StartStage::Cut)?;
        let trouble = self.power.start.as_ref()?.trouble.as_ref().map(|trouble| format!("; last try: {trouble}"));
        let what = if self.order.is_some() { "starting it from the network" } else { "switching it on again" };
        Some(format!("{what}, through its BMC{}", trouble.unwrap_or_default()))
    }
}

impl Change<'_> {
    pub(super) fn power_input(&mut self, input: PowerInput) -> Result<(), Refusal> {
        let (stage, due) = (self.record.power.start.as_ref().map(|start| start.stage), self.record.due_start());
        let may_cut = self.record.may_be_restarted();
        let power = &mut self.record.power;
        match input {
            PowerInput::Start if self.record.order.is_some() => {
                power.held_off = None;
                power.start = Some(Start::at(match stage {
                    None => StartStage::Restart,
                    // Its firmware may take minutes, and repeating an order only renews it.
                    Some(StartStage::Made(_)) => StartStage::IfOff,
                    Some(stage) => stage,
                }));
            }
            PowerInput::NoStart => power.start = None,
            PowerInput::Cutting => match power.start.as_mut().filter(|_| may_cut) {
                Some(start) => start.stage = StartStage::Cut,
                None => return Err(Refusal::NoSuchOrder),
            },
            PowerInput::Started { doubt } if due.is_some() => {
                power.start = Some(Start { trouble: doubt.clone(), ..Start::at(StartStage::Made(self.now)) });
                self.notes.push(Note::Started { doubt });
            }
            PowerInput::LeftOn if due.is_some() && !may_cut => {
                power.start = Some(Start::at(StartStage::Made(self.now)));
            }
            PowerInput::NotStarted { cause, may_pass } if due.is_some() => self.not_started(cause, may_pass),
            PowerInput::Commanded { action, by } => {
                let is_off = action.ends() == PowerState::Off;
                power.held_off = is_off.then_some(HeldOff { by, at: self.now, was_seen_off: false });
                power.start.take_if(|_| is_off);
                // Whatever has switched it off before this is overruled.
                power.was_on = false;
                self.notes.push(Note::Commanded { action, by });
            }
            PowerInput::NotSent(at) => _ = power.held_off.take_if(|held| held.at == at && !held.was_seen_off),
            PowerInput::Cycling if self.record.order.is_none() && power.held_off.is_none() => {
                power.start = Some(Start::at(StartStage::Cut));
            }
            PowerInput::Kept(state) => self.notes.push(Note::Kept(state)),
            PowerInput::Seen { state, may_be_fenced } => self.seen(state == PowerState::On, may_be_fenced),
            _ => {}
        }
        Ok(())
    }

    fn seen(&mut self, is_on: bool, may_be_fenced: bool) {
        let power = &mut self.record.power;
        let was_on = std::mem::replace(&mut power.was_on, is_on && may_be_fenced);
        match &mut power.held_off {
            Some(held) if !is_on => held.was_seen_off = true,
            Some(held) if held.was_seen_off => {
                power.held_off = None;
                self.notes.push(Note::FoundOn);
            }
            // An order is an explicit on, and is newer than the last look.
            None if was_on && may_be_fenced && !is_on && power.start.is_none() => {
                power.held_off = Some(HeldOff { by: Switcher::Outsider, at: self.now, was_seen_off: true });
                self.notes.push(Note::FoundOff);
            }
            _ => {}
        }
    }

    fn not_started(&mut self, cause: String, may_pass: bool) {
        let is_awaited = self.record.state == State::Pending && self.record.order.is_some();
        let Some(mut start) = self.record.power.start.take() else { return };
        let since = *start.troubled_since.get_or_insert(self.now);
        let is_cut = start.stage == StartStage::Cut;
        if may_pass && (is_awaited || is_cut) && self.now < after(since, self.declared.timeouts.boot) {
            if start.trouble.replace(cause.clone()).as_ref() != Some(&cause) {
                self.notes.push(Note::Trouble(cause));
            }
            self.record.power.start = Some(start);
        } else if is_awaited {
            let left = if is_cut { "; it may have been left off" } else { "" };
            let cause = format!("{cause}{left}; with `--no-power`, an order leaves the netboot to you");
            self.fail(Step::Power, cause, Vec::new(), true);
        }
    }

    /// After every input, since an order ends in many ways and a machine may netboot by itself.
    pub(super) fn keep_start_in_step(&mut self) {
        let (is_ordered, is_pending) = (self.record.order.is_some(), self.record.state == State::Pending);
        self.record.power.is_put_off = is_ordered && self.record.lacks_berth(self.declared);
        let rescue_heard = self.record.in_rescue().map(|boot| boot.heard);
        let Some(start) = &mut self.record.power.start else { return };
        match start.stage {
            StartStage::Cut => {}
            _ if !is_ordered => self.record.power.start = None,
            StartStage::Made(at) if !is_pending || rescue_heard > Some(at) => self.record.power.start = None,
            StartStage::Restart if !is_pending => start.stage = StartStage::IfOff,
            _ => {}
        }
    }
}
