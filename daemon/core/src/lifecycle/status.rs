//! Why a machine is where it is, in one line.

use super::{Declared, Record, Standing, State, Try};

impl Record {
    pub fn status(&self, declared: &Declared) -> String {
        let name = &declared.name;
        if let Some(rescue) = self.in_rescue() {
            let order = self.order.as_ref().map_or(String::new(), |order| {
                let what = if order.wipe { "to wipe its disk " } else { "" };
                format!("; its order {what}waits for the next netboot, unless you run `muster cancel {name}`")
            });
            return match (&rescue.problem, &rescue.ssh) {
                (Some(problem), _) => format!("its rescue system failed: {problem}"),
                (None, None) => "its rescue system is starting".to_owned(),
                (None, Some(_)) => format!("runs the rescue system; `muster ssh {name}` logs in{order}"),
            };
        }
        match self.rescue_request {
            Some(_) => format!("its next netboot gets the rescue system; apart from that: {}", self.progress(declared)),
            None if self.installed_under_other_cards && self.order.is_none() => format!(
                "{}; that install was made under other MACs, and `muster install {name} --wipe` makes a new one",
                self.progress(declared)
            ),
            None => self.progress(declared),
        }
    }

    fn progress(&self, declared: &Declared) -> String {
        if let Some(failure) = &self.failure {
            return failure.to_string();
        }
        if let Some(seat) = self.seat.as_ref().filter(|_| self.must_leave_first()) {
            return seat.departure_in_words();
        }
        if let Some(start) = self.start_in_words() {
            return start;
        }
        if let Some(hold) = &self.hold {
            return hold.to_string();
        }
        if let Some(Try { step, number, .. }) = self.current_try() {
            let place = match declared.steps.iter().position(|rule| rule.name == *step) {
                Some(index) => format!("{} of {}", index + 1, declared.steps.len()),
                None => "no longer declared".to_owned(),
            };
            let again = if *number > 1 { format!(", try {number}") } else { String::new() };
            let trouble = self.trouble.as_ref().map(|trouble| format!("; last heard: {trouble}")).unwrap_or_default();
            return format!("at its step `{step}` ({place}{again}){trouble}");
        }
        if self.awaits_call() {
            return format!(
                "waiting for its turn{}",
                self.trouble.as_ref().map(|why| format!(": {why}")).unwrap_or_default()
            );
        }
        if self.state == State::Installed && self.standing() == Some(Standing::Dismissed) {
            return format!(
                "the cluster that it was in is given up; `muster install {} --wipe` makes it a new node",
                declared.name
            );
        }
        if self.state == State::Installed && self.is_only_marked {
            let join = if declared.in_cluster { "; `muster resume --from join` joins it to its cluster" } else { "" };
            return format!("marked as installed, and left alone{join}");
        }
        if let Some(why) = self.berth_in_words(declared) {
            return why;
        }
        if let Some(seen) = self.last_seen.as_ref().filter(|_| self.state == State::Installing && self.is_handed_over())
        {
            return format!("OpenShift's installer has it; last seen: {}", seen.what);
        }
        if let Some(wait) = self.waits(declared).first() {
            return match &self.trouble {
                Some(trouble) => format!("waiting for {}; last try: {trouble}", wait.expected),
                None => format!("waiting for {}", wait.expected),
            };
        }
        match self.state {
            State::Pending if declared.runtime.is_none() && declared.in_cluster => {
                "has no profile; `muster resume --from join` joins the system that it runs"
            }
            State::Pending if declared.runtime.is_none() => "has no profile, so it gets an address and nothing more",
            State::Pending if self.held => "to be held in its installer; waiting for it to boot from the network",
            State::Pending if self.order.is_some() => "ordered to install; waiting for it to boot from the network",
            State::Pending if self.cancelled => "its install was cancelled; `muster install` starts it again",
            State::Pending => "waiting for it to boot from the network",
            State::Joined => "its node was seen Ready",
            _ => "its installed system has answered",
        }
        .to_owned()
    }
}
