//! Post-install steps, on a system that is a real SSH server with folders and processes of its own.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use muster_lab::{CommandExt, Process, skip_unless_enabled, tethered, wait_until};
use serde_json::{Value, json};

use crate::{
    desk::HOSTILE,
    rig::{PATIENCE, Rig},
};

/// Found in no other process or file.
const SECRET: &str = "it's-$(a)-s3cr3t-of-a-step";

/// The machine `own`, which muster did not install.
struct Site {
    system: Option<Process>,
    rig: Rig,
}

impl Site {
    fn new() -> Result<Self> {
        let rig = Rig::new()?;
        for folder in ["home/.ssh", "lib"] {
            fs::create_dir_all(rig.path(folder))?;
        }
        fs::write(rig.path("home/.ssh/authorized_keys"), rig.own.get("/_/ssh-key.pub")?.body)?;
        fs::write(rig.path("passwd"), format!("root:x:0:0::{}:/bin/sh\n", rig.path("home").display()))?;
        fs::write(rig.path("secret"), format!("{SECRET}\n"))?;
        tethered("dropbearkey").args(["-t", "ed25519", "-f"]).arg(rig.path("host-key")).checked()?;
        let mut site = Self { system: None, rig };
        site.restart_system().map(|()| site)
    }

    /// Its processes and /run are lost, and its /var/lib stays.
    fn restart_system(&mut self) -> Result<()> {
        self.system = None;
        let is_listening = || self.rig.own.namespace.command("ss").arg("-Htl").checked().map(|it| !it.is_empty());
        wait_until("the system to end", PATIENCE, || Ok(!is_listening()?))?;
        let boot = "mount --bind passwd /etc/passwd; mount --bind lib /var/lib; mount -o remount,bind,noexec /var/lib
                    mount -t tmpfs -o noexec run /run
                    exec dropbear -F -E -s -r \"$PWD/host-key\" -P /run/dropbear.pid";
        let mut system = self.rig.own.namespace.command("unshare");
        system
            .args(["--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", boot])
            .current_dir(self.rig.path(""));
        self.system = Some(Process::spawn_logged(&mut system, &self.rig.path("system.log"))?);
        wait_until("the system to listen", PATIENCE, is_listening)
    }

    fn declare(&self, steps: &str) -> Result<()> {
        let config = fs::read_to_string(self.rig.path("muster.toml"))?;
        let others: Vec<_> = config.lines().filter(|line| !line.starts_with("steps =")).collect();
        let line = format!("[machine.own]\nsteps = [{}]", steps.replace('\n', " "));
        fs::write(self.rig.path("muster.toml"), others.join("\n").replace("[machine.own]", &line))?;
        self.rig.daemon.cli(&["reload"]).map(drop)
    }

    fn set_up(&self, steps: &str) -> Result<()> {
        self.declare(steps)?;
        self.rig.daemon.cli(&["resume", "own", "--from", "setup"]).map(drop)
    }

    fn done(&self) -> Result<()> {
        self.rig.daemon.cli(&["wait", "own", "--for", "done", "--timeout", "1m"]).map(drop)
    }

    fn failure(&self) -> Result<String> {
        self.rig.refusal(&["wait", "own", "--for", "done", "--timeout", "1m"])
    }

    fn logs(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_str(&self.rig.daemon.cli(&["logs", "own", "--json"])?)?)
    }

    fn wait_for_output(&self, text: &str) -> Result<()> {
        wait_until(text, PATIENCE, || Ok(self.rig.daemon.cli(&["logs", "own"])?.contains(text)))
    }

    fn home(&self, name: &str) -> PathBuf {
        self.rig.path("home").join(name)
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.home(name))?)
    }

    fn keeps_secret(&self) -> Result<()> {
        let mut search = Command::new("grep");
        search.arg("-rlFf").arg(self.rig.path("secret")).args(["state", "muster.log", "home", "system.log"]);
        assert_eq!(search.current_dir(self.rig.path("")).output()?.stdout, b"");
        Ok(())
    }
}

/// Notes each start, and runs until the file `go` exists.
const WAITING: &str =
    "{ name = 'slow', run = 'echo x >>runs; echo waiting; until [ -e go ]; do sleep 0.1; done; echo over' }";

#[test]
fn scripts_get_their_text_as_it_is_and_their_secrets_show_nowhere() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new()?;
    let script = "#!/bin/bash\r\nprintf '%s\\n' \"$MUSTER_MACHINE\" \"$@\" \"$PLAIN\" >given; printf %s \"$TOKEN\" | rev >secret\r\n\
                  cat /proc/*/cmdline >processes; echo \"with $TOKEN\"; (set -x; : \"$TOKEN\"); printf '\\033[2J'; sleep 600 &\r\n";
    fs::write(site.rig.path("enrol.sh"), script)?;
    site.set_up(&format!(
        "{{ script = 'enrol.sh', args = [{0}, ''], env.PLAIN = {0}, secret_env_files.TOKEN = 'secret' }},
         {{ run = 'test -z \"$TOKEN\"; test -e given; seq 100000' }}",
        json!(HOSTILE)
    ))?;
    site.done()?;
    assert_eq!(site.read("given")?, format!("own\n{HOSTILE}\n\n{HOSTILE}\n"));
    assert_eq!(site.read("secret")?.trim_end().chars().rev().collect::<String>(), SECRET);
    assert!(site.read("processes")?.contains("timeout"));
    site.keeps_secret()?;

    let shown = site.rig.daemon.cli(&["logs", "own", "enrol"])?;
    assert!(shown.ends_with("enrol, try 1, succeeded\n   with ***\n   + : '***'\n   \\u{1b}[2J\n"), "{shown}");
    let logs = site.logs()?;
    let numbers: Vec<u32> =
        logs[1]["output"].as_str().unwrap().lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert!(numbers.len() > 40_000 && numbers.iter().copied().eq(numbers[0]..=100_000) && numbers[0] > 1);
    assert!(site.rig.own.boots_its_disk()?);
    Ok(())
}

#[test]
fn a_step_runs_once_across_a_dropped_connection_a_reload_and_a_crash() -> Result<()> {
    skip_unless_enabled!();
    let mut site = Site::new()?;
    site.set_up(WAITING)?;
    site.wait_for_output("waiting")?;
    assert!(site.rig.refusal(&["resume", "own", "--from", "setup"])?.contains("with work under way"));
    let hang_up = "-A INPUT -p tcp --dport 22 -j REJECT --reject-with tcp-reset";
    site.rig.own.namespace.command("iptables").args(hang_up.split(' ')).checked()?;
    site.rig.wait_for_status("own", "last heard: SSH to 192.168.25.11:22")?;
    site.rig.own.namespace.command("iptables").arg("-F").checked()?;
    wait_until("the trouble to pass", PATIENCE, || {
        Ok(site.rig.daemon.machine("own")?["status"] == "at its step `slow` (1 of 1)")
    })?;
    site.rig.restart()?;
    site.declare(&format!("{WAITING}, {{ run = 'touch second' }}"))?;
    site.rig.wait_for_status("own", "at its step `slow` (1 of 2)")?;
    site.rig.daemon.kill()?;
    fs::write(site.home("go"), "")?;
    site.rig.daemon.start()?;
    site.done()?;
    assert_eq!((site.read("runs")?.as_str(), &site.logs()?[0]["output"]), ("x\n", &json!("waiting\nover\n")));
    assert!(site.home("second").exists());

    site.rig.daemon.cli(&["resume", "own", "--from", "setup"])?;
    site.done()?;
    assert_eq!(site.read("runs")?, "x\nx\n");
    Ok(())
}

#[test]
fn a_step_that_is_edited_away_is_waited_for_and_its_former_secret_stays_hidden() -> Result<()> {
    skip_unless_enabled!();
    let mut site = Site::new()?;
    site.set_up(&WAITING.replace("run = '", "secret_env_files.TOKEN = 'secret', run = 'echo $TOKEN; "))?;
    site.wait_for_output("***")?;
    site.declare("{ run = 'test -e go' }")?;
    site.rig.restart()?;
    site.rig.wait_for_status("own", "`slow` (no longer declared)")?;
    site.wait_for_output("Its secrets have changed")?;
    fs::write(site.home("go"), "")?;
    site.done()?;
    site.keeps_secret()
}

#[test]
fn a_timeout_leaves_nothing_running() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new()?;
    site.set_up(r#"{ run = "(trap '' TERM; exec sleep 600) & timeout 600 sleep 600", timeout = '1s' }"#)?;
    assert!(site.failure()?.contains("after its timeout"));
    site.set_up("{ run = 'cat /proc/*/comm >processes || true' }")?;
    site.done()?;
    let processes = site.read("processes")?;
    assert!(processes.contains("dropbear") && !processes.contains("sleep"), "{processes}");
    Ok(())
}

#[test]
fn the_machine_keeps_only_the_end_of_a_log_even_of_what_a_step_leaves_running() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new()?;
    let flood = "yes | head -c 30M";
    site.set_up(&format!(
        "{{ run = '{flood}; echo last; (until [ -e go ]; do sleep 0.1; done; {flood}; touch over) &' }}"
    ))?;
    site.done()?;
    assert!(site.logs()?[0]["output"].as_str().unwrap().ends_with("y\nlast\n"));
    fs::write(site.home("go"), "")?;
    let log = fs::read_dir(site.rig.path("lib/muster-steps"))?.next().unwrap()?.path().join("log");
    wait_until("the log to shrink", PATIENCE, || {
        Ok(site.home("over").exists() && log.metadata()?.blocks() * 512 < 9 << 20)
    })
}

#[test]
fn another_computer_at_the_address_is_not_taken_over() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new()?;
    site.rig.edit("52:54:00:00:00:01", "52:54:00:00:00:09")?;
    site.set_up("{ run = 'touch ran' }")?;
    site.rig.wait_for_status("own", "the system at 192.168.25.11 has none of its MACs")?;
    assert!(!site.home("ran").exists());
    Ok(())
}

#[test]
fn a_timeout_and_a_restart_fail_a_try_and_resume_goes_on_there() -> Result<()> {
    skip_unless_enabled!();
    let mut site = Site::new()?;
    let first = "{ run = 'echo x >>first' }";
    site.set_up(&format!("{first}, {}", WAITING.replace("name", "timeout = '1s', retries = 1, name")))?;
    let failure = site.failure()?;
    assert!(failure.contains("`slow` was stopped after its timeout of 1s, at the last of 2 tries"), "{failure}");
    assert!(failure.contains("`muster resume own`\n  waiting"), "{failure}");

    site.declare(&format!("{first}, {WAITING}"))?;
    site.rig.daemon.cli(&["resume", "own"])?;
    wait_until("a third run", PATIENCE, || Ok(site.read("runs")? == "x\nx\nx\n"))?;
    site.restart_system()?;
    assert!(site.failure()?.contains("was cut off, most likely by a restart"));

    fs::write(site.home("go"), "")?;
    site.rig.daemon.cli(&["resume", "own"])?;
    site.done()?;
    assert_eq!((site.read("first")?.len(), site.read("runs")?.len(), site.logs()?.len()), (2, 8, 5));
    Ok(())
}

fn git(repository: &Path, arguments: &str) -> Result<String> {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-c", "user.name=lab", "-c", "user.email=lab@lab.test", "-C"]);
    git.arg(repository).args(arguments.split(' ')).checked()
}

#[test]
fn private_repositories_are_checked_out_and_brought_up_to_date() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new()?;
    let source = site.rig.path("lab");
    let commit = |text: &str| {
        fs::write(source.join("file"), text)?;
        ["add file", "commit -qm change", "update-server-info"].iter().try_for_each(|it| git(&source, it).map(drop))
    };
    git(&site.rig.path(""), "init -qb main lab")?;
    commit("main")?;
    git(&source, "checkout -qb next")?;
    commit("next")?;
    git(&source, "checkout -q main")?;
    git(&source, "tag nightly")?;
    fs::write(site.rig.path("httpd.conf"), format!("/:ops:{SECRET}\n"))?;
    let mut web = site.rig.controller.command("busybox");
    let _web = Process::spawn(web.args(["httpd", "-f", "-c"]).arg(site.rig.path("httpd.conf")).arg("-h").arg(&source))?;
    tethered("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(site.rig.path("deploy")).checked()?;
    let [muster, deploy] = [site.read(".ssh/authorized_keys")?, fs::read_to_string(site.rig.path("deploy.pub"))?];
    fs::write(site.home(".ssh/authorized_keys"), format!("{muster}{deploy}"))?;
    let host_key = tethered("dropbearkey").args(["-y", "-f"]).arg(site.rig.path("host-key")).checked()?;
    let steps = |host_key: &str| {
        format!(
            "{{ git = 'http://192.168.25.1/.git', branch = 'next', path = {:?}, username = 'ops', password_file = 'secret' }},
             {{ git = 'root@192.168.25.11:{}', path = {:?}, ssh_identity_file = 'deploy', host_key = '{}', retries = 0 }}",
            site.home("by web"),
            source.display(),
            site.home("by-ssh"),
            host_key.trim(),
        )
    };
    site.set_up(&steps(&deploy))?;
    assert!(site.failure()?.contains("Host key verification failed"));
    site.set_up(&steps(host_key.lines().find(|line| line.starts_with("ssh-")).unwrap()))?;
    site.done()?;
    assert_eq!([site.read("by web/file")?, site.read("by-ssh/file")?], ["next", "main"]);
    site.keeps_secret()?;

    commit("newer")?;
    git(&source, "tag -f nightly")?;
    git(&site.home("by-ssh"), "checkout -q --detach")?;
    fs::write(site.home("by-ssh/file"), "mine")?;
    site.rig.daemon.cli(&["resume", "own", "--from", "setup"])?;
    assert!(site.failure()?.contains("would be overwritten"));
    assert_eq!(site.read("by-ssh/file")?, "mine");
    git(&site.home("by-ssh"), "checkout file")?;
    site.rig.daemon.cli(&["resume", "own"])?;
    site.done()?;
    assert_eq!(site.read("by-ssh/file")?, "newer");
    Ok(())
}
