mod accidents;
mod berths;
mod cards;
mod clusters;
mod destroyed;
mod disks;
mod foreign;
mod holding;
mod marked;
mod power;
mod random;
mod rescue;
mod room;
mod seats;
mod second_thoughts;
mod steps;

use std::time::Duration;

use serde_json::{Value, json};

use super::*;

const STAMP: &str = "000000000000000000000000000000aa";

/// One machine, with a clock and a source of fresh values.
struct Bench {
    record: Record,
    context: Context,
    boots: u32,
    /// Off only where that would take minutes.
    is_stored: bool,
}

fn blank_disk() -> Value {
    json!({"path": "/dev/vda", "bytes": 8_u64 << 30, "serial": "A", "contents": "blank"})
}

fn used_disk() -> Value {
    json!({"path": "/dev/vda", "bytes": 8_u64 << 30, "serial": "A", "contents": "used", "signature": "gpt"})
}

fn stamped_disk(id: &str) -> Value {
    let mut disk = used_disk();
    disk["install_id"] = id.into();
    disk
}

impl Bench {
    fn new() -> Self {
        let now = Timestamp::from_second(1_700_000_000).unwrap();
        let declared = Declared {
            name: "node1".parse().unwrap(),
            cards: vec!["52:54:00:00:00:01".parse().unwrap()],
            runtime: Some(Runtime::Ours),
            disk: None,
            wipe_disks: Vec::new(),
            protected: false,
            has_trigger: false,
            in_cluster: false,
            openshift: None,
            steps: Vec::new(),
            timeouts: Timeouts::default(),
        };
        let clock = Clock { now, listening_since: now };
        let context = Context { declared, clock, fresh_token: Secret::new(String::new()), fresh_id: InstallId(1000) };
        Self { record: Record::default(), context, boots: 0, is_stored: true }
    }

    fn try_apply(&mut self, input: Input) -> Result<Vec<Note>, Refusal> {
        self.context.fresh_id.0 += 1;
        self.context.fresh_token = Secret::new(self.context.fresh_id.to_string());
        let result = self.record.apply(input, &self.context);
        // As if the daemon were killed and started again after every step.
        if self.is_stored {
            let stored: Record = serde_json::from_str(&serde_json::to_string(&self.record).unwrap()).unwrap();
            assert_eq!(stored, self.record);
        }
        result
    }

    fn apply(&mut self, input: Input) -> State {
        self.try_apply(input).unwrap();
        self.record.state
    }

    fn try_post(&mut self, mut event: Value) -> Result<Vec<Note>, Refusal> {
        let event = event.as_object_mut().unwrap();
        if self.context.declared.runtime == Some(Runtime::Ours) {
            event.entry("boot_id").or_insert(format!("boot-{}", self.boots).into());
        }
        self.try_apply(Input::Report(Box::new(
            Report::read(event, [10, 0, 0, 1].into(), [10, 0, 0, 254].into()).unwrap(),
        )))
    }

    fn post(&mut self, stage: &str) -> State {
        self.try_post(json!({"stage": stage})).unwrap();
        self.record.state
    }

    fn netboot(&mut self) -> Netboot {
        self.apply(Input::FirmwareBoot);
        self.apply(Input::ScriptFetched);
        self.record.netboot(&self.context.declared, self.context.clock.now)
    }

    fn ssh_ready(&mut self, disks: &[Value]) -> State {
        self.try_post(json!({"stage": "ssh-ready", "facts": {"disks": disks}})).unwrap();
        self.record.state
    }

    fn boot_runtime(&mut self, disks: &[Value]) -> State {
        assert_eq!(self.netboot(), Netboot::Runtime);
        self.boots += 1;
        self.post("ephemeral-boot");
        self.ssh_ready(disks)
    }

    fn told_to_install(&self) -> Option<InstallId> {
        match self.record.instruction()? {
            Instruction::Install { id, .. } => Some(*id),
            _ => None,
        }
    }

    fn start(&mut self, id: InstallId) -> Result<Vec<Note>, Refusal> {
        self.try_post(json!({"stage": "install-start", "install_id": id}))
    }

    fn work(&mut self, outcome: Outcome) -> State {
        let work = Box::new(self.record.work(self.context.clock.now).expect("there is work to do"));
        self.apply(Input::Worked { work, outcome })
    }

    fn answer_as(&mut self, install_id: Option<InstallId>, netbooted: bool) -> State {
        let ssh =
            SshTarget { address: [10, 0, 0, 1].into(), port: 22, host_keys: vec![HostKey("ssh-ed25519 AAAA".into())] };
        self.work(Outcome::Found(Identity { ssh, install_id, netbooted }))
    }

    fn pass(&mut self, time: Duration) -> State {
        self.context.clock.now += time;
        self.apply(Input::Tick)
    }

    fn installing() -> (Self, InstallId) {
        let mut bench = Self::new();
        bench.boot_runtime(&[blank_disk()]);
        let id = bench.told_to_install().unwrap();
        bench.start(id).unwrap();
        (bench, id)
    }

    fn installed() -> (Self, InstallId) {
        let (mut bench, id) = Self::installing();
        bench.post("completed");
        assert_eq!(bench.answer_as(Some(id), false), State::Installed);
        (bench, id)
    }

    fn call(&mut self) {
        let (cluster, role) = ("prod".parse().unwrap(), crate::cluster::Role::Worker);
        self.apply(Input::Seat(SeatInput::Called { cluster, role, founds: false }));
    }

    fn status(&self) -> String {
        self.record.status(&self.context.declared)
    }
}

#[test]
fn a_blank_machine_goes_all_the_way() {
    let mut bench = Bench::new();
    bench.context.declared.in_cluster = true;
    assert_eq!(bench.boot_runtime(&[blank_disk()]), State::AwaitingInstall);
    bench.work(Outcome::Delivered(Channel::Ssh));
    assert_eq!(bench.record.work(bench.context.clock.now), None);
    let id = bench.told_to_install().unwrap();
    bench.start(id).unwrap();
    assert_eq!(bench.post("installing"), State::Installing);
    assert_eq!(bench.post("completed"), State::Rebooting);
    assert_eq!(bench.netboot(), Netboot::Disk);
    assert_eq!(bench.answer_as(Some(id), false), State::Installed);
    assert_eq!(bench.apply(Input::Tick), State::Joining);
    bench.call();
    assert_eq!(bench.work(Outcome::Joined), State::Joined);
}

#[test]
fn only_the_install_id_tells_the_installed_system() {
    let (mut bench, id) = Bench::installing();
    bench.post("completed");
    assert_eq!(bench.answer_as(None, true), State::Rebooting);
    assert_eq!(bench.answer_as(None, false), State::Rebooting);
    assert_eq!(bench.answer_as(Some(InstallId(7)), false), State::Rebooting);
    assert!(bench.record.install.as_ref().unwrap().ssh.host_keys.is_empty(), "a stranger's key is not pinned");
    assert_eq!(bench.answer_as(Some(id), false), State::Installed);
    assert_eq!(bench.record.install.unwrap().ssh.host_keys.len(), 1);
}

#[test]
fn a_custom_runtime_needs_no_order_and_is_told_apart_by_its_kernel_arguments() {
    let mut bench = Bench::new();
    bench.context.declared.runtime = Some(Runtime::Custom);
    assert_eq!(bench.netboot(), Netboot::Runtime);
    assert_eq!(bench.post("ssh-ready"), State::AwaitingInstall);
    assert_eq!(bench.post("install-start"), State::Installing);
    assert_eq!(bench.post("completed"), State::Rebooting);
    assert_eq!(bench.answer_as(None, true), State::Rebooting);
    assert_eq!(bench.answer_as(None, false), State::Installed);
}

#[test]
fn a_failed_join_resumes_without_a_reinstall() {
    let (mut bench, id) = Bench::installed();
    bench.context.declared.in_cluster = true;
    bench.apply(Input::Tick);
    bench.call();
    bench.work(Outcome::Failed { step: Step::Join, cause: "no".into(), log: vec![] });
    assert!(bench.status().ends_with("`muster resume node1`"));
    assert_eq!(bench.netboot(), Netboot::Disk);
    bench.apply(Input::Resume);
    bench.answer_as(Some(id), false);
    assert_eq!(bench.apply(Input::Tick), State::Joining);
}
