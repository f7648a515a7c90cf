//! Thousands of machines, each through a seeded spell of lost, repeated and late events, power cuts,
//! crashes, a clock that is set, and an operator who changes their mind.

mod computer;
mod controller;

use self::{
    computer::{Computer, Running},
    controller::Controller,
};
use super::*;
use crate::simulation::Dice;

const MACHINES: u64 = 2000;
const STORMY_STEPS: u32 = 40;
const STEP: Duration = Duration::from_secs(20);
/// Enough for a whole install.
const CALM_STEPS: u32 = 12;

#[test]
fn no_machine_is_wiped_without_an_order_or_stuck_without_a_reason() {
    let (mut wipes, mut needed_help) = (0, 0);
    for seed in 0..MACHINES {
        let mut story = Story::new(seed);
        (0..STORMY_STEPS).for_each(|_| story.stormy_step());
        wipes += story.computer.wipes;
        story.controller.is_stormy = false;
        story.settle();
        if !story.is_installed() {
            needed_help += 1;
            story.check_reason();
            story.reinstall();
        }
    }
    assert!(wipes > 500 && needed_help > 200, "the stories are too tame: {wipes} wipes, {needed_help} needed help");
}

struct Story {
    computer: Computer,
    controller: Controller,
}

impl Story {
    fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let disk = if dice.one_in(4) { used_disk() } else { blank_disk() };
        Self { computer: Computer::new(disk), controller: Controller::new(seed, dice) }
    }

    fn step(&mut self, time: Duration) {
        self.controller.bench.context.clock.now += time;
        self.computer.step(&mut self.controller);
        self.controller.step(self.computer.identity());
    }

    fn stormy_step(&mut self) {
        let Self { computer, controller } = self;
        let leap = Duration::from_mins(controller.dice.below(300).into());
        let clock = &mut controller.bench.context.clock;
        match controller.dice.below(80) {
            0..=2 => computer.running = Running::Firmware,
            3 => clock.now += leap,
            4 => clock.now -= leap,
            5..=7 => controller.order(true),
            8 | 9 => {
                controller.order(true);
                computer.running = Running::Firmware;
            }
            10 => controller.order(false),
            11 => controller.cancel(),
            12 => _ = controller.bench.try_apply(Input::Resume),
            _ => {}
        }
        self.step(STEP);
    }

    /// Until muster waits for nothing that has a deadline.
    fn settle(&mut self) {
        (0..CALM_STEPS).for_each(|_| self.step(STEP));
        for _ in 0..200 {
            if self.controller.deadline().is_none() {
                return;
            }
            self.step(Duration::from_mins(10));
        }
        panic!("{}: it never comes to rest", self.controller);
    }

    /// In muster's books and in fact.
    fn is_installed(&self) -> bool {
        let record = &self.controller.bench.record;
        let is_recorded = record.state == State::Installed;
        let is_so =
            record.install.as_ref().is_some_and(|install| self.computer.disk["install_id"] == json!(install.id));
        assert!(is_so || !is_recorded, "{}: its disk is {}", self.controller, self.computer.disk);
        is_recorded
    }

    /// muster names a command, or says truly that the machine has yet to netboot.
    fn check_reason(&self) {
        let status = self.controller.bench.status();
        let is_not_netbooted = match self.computer.running {
            Running::System | Running::Nothing => true,
            // One that has written does not restart when its token is refused.
            _ => !self.controller.bench.record.accepts_token(self.computer.token.expose()),
        };
        let awaits_netboot = status.ends_with("waiting for it to boot from the network") && is_not_netbooted;
        assert!(status.contains("`muster ") || awaits_netboot, "{}: {:?}", self.controller, self.computer.running);
    }

    /// The last resort must always work.
    fn reinstall(&mut self) {
        self.controller.order(true);
        self.computer.running = Running::Firmware;
        self.settle();
        assert!(self.is_installed(), "{}: a new order does not mend it", self.controller);
    }
}
