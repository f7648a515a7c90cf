//! How the lifecycle's events and decisions read in the log.

use std::net::Ipv4Addr;

use muster_core::{
    lifecycle::{Hold, Input, Note, PowerInput, Record, SeatInput, Stage, State, Step},
    name::MachineName,
};
use tracing::{debug, error, field::display, info, warn};

use crate::journal::MessageId;

/// What the log needs of an input, which the lifecycle consumes.
pub(super) enum Occasion {
    Event { stage: Stage, detail: Option<String>, from: Ipv4Addr, is_rescue: bool, is_progress: bool },
    Tick,
    Command,
    Other,
}

enum Tone {
    Unsaid,
    Step,
    Milestone(MessageId),
    Warning(Option<MessageId>),
    Failure(MessageId),
}

pub(super) struct Chapter<'a> {
    pub machine: &'a MachineName,
    pub occasion: &'a Occasion,
    pub before: State,
    pub record: &'a Record,
    pub notes: &'a [Note],
}

impl Occasion {
    /// `has_percent` tells an event that only says how far a step has come.
    pub fn of(input: &Input, has_percent: bool) -> Self {
        match (input, input.report()) {
            (_, Some(report)) => Self::Event {
                stage: report.stage.clone(),
                detail: report.detail.clone(),
                from: report.peer,
                is_rescue: matches!(input, Input::RescueReport { .. }),
                is_progress: has_percent && report.stage == Stage::Installing,
            },
            (Input::Tick | Input::TickWithLog(_), _) => Self::Tick,
            (
                Input::Order { .. }
                | Input::Hold
                | Input::Rescue
                | Input::Cancel
                | Input::Resume
                | Input::ResumeFrom { .. }
                | Input::Power(PowerInput::Commanded { .. })
                | Input::Seat(SeatInput::Replaced),
                _,
            ) => Self::Command,
            _ => Self::Other,
        }
    }
}

impl Chapter<'_> {
    pub fn tell(&self) {
        let has_moved = self.before != self.record.state || matches!(self.occasion, Occasion::Command);
        let mut anew = has_moved;
        let mut say = |tone, stage: &str, topic: Option<&str>, text: &str| {
            let ip = if let Occasion::Event { from, .. } = self.occasion { Some(display(from)) } else { None };
            let machine = self.machine.as_str();
            let anew = !matches!(tone, Tone::Unsaid) && std::mem::take(&mut anew);
            match tone {
                Tone::Unsaid => debug!(machine, ip, stage, "{text}"),
                Tone::Step => info!(machine, ip, stage, anew, topic, "{text}"),
                Tone::Milestone(id) => info!(machine, ip, stage, anew, %id, "{text}"),
                Tone::Warning(id) => warn!(machine, ip, stage, anew, id = id.map(display), "{text}"),
                Tone::Failure(id) => error!(machine, ip, stage, anew, %id, "{text}"),
            }
        };
        if let Occasion::Event { stage, detail, is_rescue, is_progress, .. } = self.occasion {
            let text = wording(stage, detail.as_deref(), *is_rescue);
            say(self.tone_of_event(stage, *is_rescue), stage.name(), is_progress.then_some("progress"), &text);
        }
        for note in self.notes {
            let stage = if matches!(note, Note::Failed(_)) { "failed" } else { note.stage() };
            say(self.tone_of_note(note), stage, None, &note.to_string());
        }
    }

    fn tone_of_event(&self, stage: &Stage, is_rescue: bool) -> Tone {
        match stage {
            Stage::Heartbeat => Tone::Unsaid,
            // A note says each of these better.
            Stage::Failed if self.record.failure.is_some() && !is_rescue => Tone::Unsaid,
            _ if self.notes.contains(&Note::RescueBegan) => Tone::Unsaid,
            Stage::Failed => Tone::Warning(None),
            _ => Tone::Step,
        }
    }

    fn tone_of_note(&self, note: &Note) -> Tone {
        match note {
            // DHCP has said so.
            Note::FirmwareBoot => Tone::Unsaid,
            Note::Held(
                Hold::Asked { .. }
                | Hold::Cancelled { .. }
                | Hold::RescueFirst
                | Hold::LeavingFirst
                | Hold::AwaitsCluster(_),
            ) => Tone::Step,
            Note::Held(_) => Tone::Warning(Some(MessageId::WaitingForOrder)),
            Note::OrderExpired => Tone::Warning(Some(MessageId::OrderExpired)),
            Note::Trouble(_) if self.record.state == State::Booting => Tone::Warning(Some(MessageId::ImageUnusable)),
            Note::CancelledTooLate | Note::SentToDiskUnfinished | Note::TriggerUnconfirmed(_) => Tone::Warning(None),
            Note::FoundOff | Note::Started { doubt: Some(_) } => Tone::Warning(None),
            Note::Installed(_) => Tone::Milestone(MessageId::Installed),
            Note::Joined => Tone::Milestone(MessageId::Joined),
            Note::Failed(failure) => Tone::Failure(match failure.step {
                Step::Setup => MessageId::StepFailed,
                Step::Power => MessageId::PowerFailing,
                Step::Join => MessageId::JoinFailed,
                Step::ChooseDisk => MessageId::NoDiskChosen,
                Step::Image => MessageId::ImageUnusable,
                _ if matches!(self.occasion, Occasion::Tick) => MessageId::DeadlinePassed,
                _ => MessageId::InstallFailed,
            }),
            _ => Tone::Step,
        }
    }
}

fn wording(stage: &Stage, detail: Option<&str>, is_rescue: bool) -> String {
    let system = if is_rescue { "rescue system" } else { "installer" };
    let step = match stage {
        Stage::EphemeralBoot => format!("its {system} has started"),
        Stage::SshReady => format!("its {system} is ready"),
        Stage::InstallStart => "began to write its disk".to_owned(),
        Stage::Installing => "installing".to_owned(),
        Stage::Completed => "its installer has finished".to_owned(),
        Stage::Failed => format!("its {system} reports a failure"),
        // Marked as its own word, so that it cannot pass for one of muster's.
        Stage::Heartbeat | Stage::Other(_) => format!("reported `{}`", stage.name()),
    };
    detail.map_or_else(|| step.clone(), |detail| format!("{step}: {detail}"))
}
