//! A series of calls to one BMC, with the waiting and the retrying that all drivers share.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::BoxFuture;
use muster_core::{
    lifecycle::{Input, PowerInput},
    power::{Boot, Button, FaultKind, PowerState, Reading},
};
use tokio::{
    sync::{OwnedMutexGuard, watch},
    time::{Instant, timeout, timeout_at},
};

use super::{
    Fault, Subject,
    drivers::{self, Driver, Target},
    locked, logins,
    switch::Switch,
};
use crate::{app::App, tracker::ApplyError};

/// A driver may make several requests for one call.
const CALL_TIMEOUT: Duration = Duration::from_mins(3);
/// iLO refuses changes for as long as a server's self-test takes.
const BUSY_FOR: Duration = Duration::from_mins(2);
const SETTLES_WITHIN: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// Lets a power supply drain, where nothing tells that it has.
const BLIND_OFF: Duration = Duration::from_secs(5);

/// It must be [ended](Self::end), and is best run [detached](super::detached).
pub struct Session {
    pub(super) app: App,
    pub(super) subject: Subject,
    target: Target,
    switch: Arc<Switch>,
    offs: watch::Receiver<()>,
    /// `None` where it only reads.
    turn: Option<OwnedMutexGuard<()>>,
    is_interrupted: bool,
    /// The BMC may have acted on a button.
    pub(super) has_pressed: bool,
}

impl Session {
    /// Waits for any other that changes something.
    pub async fn begin(app: &App, subject: &Subject) -> Result<Self, Fault> {
        let turn = app.power.switch(subject).turn.clone().lock_owned().await;
        Ok(Self { turn: Some(turn), ..Self::only_reading(app, subject)? })
    }

    pub(super) fn only_reading(app: &App, subject: &Subject) -> Result<Self, Fault> {
        let target = subject.target(app).ok_or_else(|| Fault::misconfigured("it has no `bmc`; give it one"))?;
        let switch = app.power.switch(subject);
        let offs = switch.offs.subscribe();
        Ok(Self {
            app: app.clone(),
            subject: subject.clone(),
            target,
            switch,
            offs,
            turn: None,
            is_interrupted: false,
            has_pressed: false,
        })
    }

    /// Hands `outcome` back, which `machine show` has from then on.
    pub async fn end<T>(self, outcome: Result<T, Fault>) -> Result<T, Fault> {
        if let Some((_, driver)) = &mut *self.switch.line.lock().await {
            let _ = timeout(CALL_TIMEOUT, driver.rest()).await;
        }
        if self.turn.is_some() {
            self.switch.is_being_cut.store(false, Ordering::SeqCst);
        }
        // An interruption says nothing against the BMC.
        let fault = outcome.as_ref().err().filter(|_| !self.is_interrupted);
        self.switch.ended(&self.app, &self.subject, fault);
        outcome
    }

    pub(super) async fn forgive_login(&self) -> Result<(), super::PowerError> {
        let login = logins::digest(&self.target, &*drivers::open(&self.target)?);
        self.app.power.logins.forgive(login).await.map_err(ApplyError::from)?;
        self.switch.nudge.notify_one();
        Ok(())
    }

    /// One call, once.
    pub async fn call<T>(
        &mut self,
        limit: Duration,
        call: impl for<'d> FnOnce(&'d mut dyn Driver) -> BoxFuture<'d, Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let mut line = self.switch.line.lock().await;
        if let Some((_, mut former)) = line.take_if(|(target, _)| *target != self.target) {
            let _ = timeout(CALL_TIMEOUT, former.rest()).await;
        }
        let (_, driver) = match &mut *line {
            Some(open) => open,
            closed => closed.insert((self.target.clone(), drivers::open(&self.target)?)),
        };
        let login = logins::digest(&self.target, &**driver);
        let too_slow =
            |_| Err(Fault::unreachable(format!("it has not answered in {}", humantime::format_duration(limit))));
        let called = async { timeout(limit, call(&mut **driver)).await.unwrap_or_else(too_slow) };
        self.app.power.logins.guard(login, called).await
    }

    pub async fn state(&mut self) -> Result<Reading, Fault> {
        let mut tries = Tries::within(if self.turn.is_some() { BUSY_FOR } else { LONGEST_POLL }, LONGEST_BACKOFF);
        let reading = loop {
            match self.call(CALL_TIMEOUT, |driver| driver.state()).await {
                Err(busy) if busy.kind == FaultKind::Busy && self.wait(&mut tries).await? => {}
                answer => break answer?,
            }
        };
        // Were such an off believed, the on that follows would pass for somebody else's, and end a hold.
        let may_lag = reading == Reading::Off && self.time_to_come_on().is_some();
        if let Some((machine, state)) = self.subject.machine(&self.app).zip(reading.state()).filter(|_| !may_lag) {
            let may_be_fenced = self.target.bmc.is_used_for_fencing && !self.switch.is_being_cut.load(Ordering::SeqCst);
            if self.app.tracker.record(&machine.name).power.is_news(state, may_be_fenced) {
                self.record(PowerInput::Seen { state, may_be_fenced }).await?;
            }
        }
        locked(&self.switch.coming_on).take_if(|_| reading == Reading::On);
        self.switch.heard(&self.app, &self.subject, reading);
        Ok(reading)
    }

    /// Tells whether the lifecycle took it.
    pub(super) async fn record(&mut self, input: PowerInput) -> Result<bool, Fault> {
        let Some(machine) = self.subject.machine(&self.app) else { return Ok(true) };
        match self.app.tracker.apply(&machine, Input::Power(input)).await {
            Ok(_) => Ok(true),
            Err(ApplyError::Refused(_)) => Ok(false),
            Err(error) => Err(Fault::failed(format!("cannot record its power: {}", crate::error::chain(&error)))),
        }
    }

    pub(super) async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        let mut tries = Tries::within(BUSY_FOR, LONGEST_BACKOFF);
        loop {
            match self.call(CALL_TIMEOUT, |driver| driver.set_boot(boot)).await {
                Err(busy) if busy.kind == FaultKind::Busy && self.wait(&mut tries).await? => {}
                answer => return answer,
            }
        }
    }

    /// Tells whether it did: `is_still_due` is asked before each try, since a busy BMC may take minutes.
    pub(super) async fn press(
        &mut self,
        button: Button,
        is_still_due: &(dyn Fn() -> bool + Sync),
    ) -> Result<bool, Fault> {
        let aim = if button == Button::On { Reading::On } else { Reading::Off };
        let mut tries = Tries::within(BUSY_FOR, LONGEST_BACKOFF);
        while is_still_due() {
            self.switch.is_being_cut.store(button != Button::On, Ordering::SeqCst);
            let pressed = self.call(CALL_TIMEOUT, |driver| driver.press(button)).await;
            self.has_pressed |= pressed.as_ref().err().is_none_or(|fault| fault.kind.may_pass());
            let Err(fault) = pressed else {
                *locked(&self.switch.coming_on) = (button == Button::On).then(Instant::now);
                return Ok(true);
            };
            // Some BMCs refuse to switch to the state that they are in.
            if matches!(fault.kind, FaultKind::Busy | FaultKind::Failed) && self.state().await == Ok(aim) {
                return Ok(true);
            }
            if fault.kind != FaultKind::Busy || !self.wait(&mut tries).await? {
                return Err(fault);
            }
        }
        Ok(false)
    }

    /// As [`Self::press`], and waits until it has taken effect.
    pub(super) async fn switch(
        &mut self,
        to: PowerState,
        is_still_due: &(dyn Fn() -> bool + Sync),
    ) -> Result<bool, Fault> {
        if !self.press(if to == PowerState::On { Button::On } else { Button::Off }, is_still_due).await? {
            return Ok(false);
        }
        match self.watch(SETTLES_WITHIN, |reading| reading == to.into()).await? {
            Reading::Unknown if to == PowerState::Off => self.pause_until(Instant::now() + BLIND_OFF).await?,
            reading if reading == to.into() || reading == Reading::Unknown => {}
            other => {
                return Err(Fault::failed(format!("{SETTLES_WITHIN:?} after it was switched {to}, it is {other}")));
            }
        }
        Ok(true)
    }

    /// The state, once a change that is under way has ended.
    pub(super) async fn steady_state(&mut self) -> Result<Reading, Fault> {
        match self.state().await? {
            Reading::Changing => self.watch(SETTLES_WITHIN, |reading| reading != Reading::Changing).await,
            steady => Ok(steady),
        }
    }

    /// The state, before an off. A BMC goes on saying "off" for some seconds after an on, and may ignore an off then.
    pub(super) async fn state_to_cut(&mut self) -> Result<Reading, Fault> {
        match (self.state().await?, self.time_to_come_on()) {
            (Reading::Off, Some(left)) => self.watch(left, |reading| reading != Reading::Off).await,
            (reading, _) => Ok(reading),
        }
    }

    /// What is left of it, while an on has yet to show.
    fn time_to_come_on(&self) -> Option<Duration> {
        locked(&self.switch.coming_on).and_then(|since| SETTLES_WITHIN.checked_sub(since.elapsed()))
    }

    /// The first reading that is awaited, or else the last.
    pub(super) async fn watch(
        &mut self,
        limit: Duration,
        is_awaited: impl Fn(Reading) -> bool,
    ) -> Result<Reading, Fault> {
        let mut tries = Tries::within(limit, LONGEST_POLL);
        loop {
            let heard = self.state().await;
            let is_final = match &heard {
                Ok(reading) => is_awaited(*reading) || *reading == Reading::Unknown,
                // A BMC that shares a port with its host drops out while that is switched.
                Err(fault) => !fault.kind.may_pass(),
            };
            if is_final || !self.wait(&mut tries).await? {
                return heard;
            }
        }
    }

    /// Comes before the boot device is set, which IPMI forgets after a minute.
    pub(super) async fn stagger(&mut self) -> Result<(), Fault> {
        self.pause_until(self.app.power.stagger.next_turn(self.app.config().pace.stagger)).await
    }

    /// False once the time is up.
    async fn wait(&mut self, tries: &mut Tries) -> Result<bool, Fault> {
        let now = Instant::now();
        if now >= tries.give_up {
            return Ok(false);
        }
        self.pause_until(now + tries.pause).await?;
        tries.pause = tries.longest_pause.min(tries.pause * 2);
        Ok(true)
    }

    async fn pause_until(&mut self, end: Instant) -> Result<(), Fault> {
        if self.turn.is_none() {
            tokio::time::sleep_until(end).await;
        } else if self.is_interrupted || timeout_at(end, self.offs.changed()).await.is_ok() {
            self.is_interrupted = true;
            return Err(Fault::failed("a command to switch it off has come meanwhile"));
        }
        Ok(())
    }
}

struct Tries {
    give_up: Instant,
    pause: Duration,
    longest_pause: Duration,
}

impl Tries {
    fn within(limit: Duration, longest_pause: Duration) -> Self {
        Self { give_up: Instant::now() + limit, pause: FIRST_PAUSE, longest_pause }
    }
}
