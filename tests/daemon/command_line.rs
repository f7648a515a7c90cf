//! The command line's manners: on a terminal, in a script, and with many machines.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Process, skip_unless_enabled, wait_until};
use serde_json::{Value, json};

use crate::rig::{PATIENCE, Rig};

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");
const TABLES: &str =
    "[profile.web]\ninstaller = 'disk-image'\nimage = 'disk'\n[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\n";
const RACK: &str = "name,mac,profile,cluster,role,installed\nrack1-a,52:54:00:00:01:01,web,prod,master\n\
    rack1-b,52:54:00:00:01:02,web,prod,worker\nrack1-c,52:54:00:00:01:03,web,,,yes\nrack1-switch,52:54:00:00:01:04\n";

fn rig() -> Result<Rig> {
    let rig = Rig::with(TABLES)?;
    rig.daemon.cli(&["machine", "import", &rig.write("rack.csv", RACK)?])?;
    Ok(rig)
}

fn names(list: &Value) -> String {
    Vec::from_iter(list.as_array().into_iter().flatten().filter_map(|it| it["name"].as_str())).join(" ")
}

/// `script` gives it one.
fn on_a_terminal(rig: &Rig, words: &str) -> Command {
    let mut command = rig.controller.command("script");
    command.args(["-qefc", &format!("stty cols 160 rows 40; \"$MUSTER\" {words}"), "/dev/null"]);
    command
        .env("MUSTER", MUSTER)
        .env("MUSTER_CONFIG", rig.path("muster.toml"))
        .env("TERM", "xterm")
        .env("SHELL", "/bin/sh");
    command.env_remove("NO_COLOR").env_remove("CLICOLOR");
    command
}

/// What the screen has shown, and whether the command succeeded.
fn answering(command: &mut Command, typed: &str) -> Result<(String, bool)> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut keyboard = child.stdin.take().context("no input")?;
    keyboard.write_all(typed.as_bytes())?;
    let output = child.wait_with_output()?;
    Ok((String::from_utf8(output.stdout)?, output.status.success()))
}

#[test]
fn patterns_and_selectors_pick_machines_and_a_slip_gets_a_suggestion() -> Result<()> {
    skip_unless_enabled!();
    let rig = rig()?;
    for (words, picked) in [
        ("own RACK1-[ab] 5254.0000.0002 own", "own rack1-a rack1-b node"),
        ("prod --role worker", "rack1-b"),
        ("node --cluster prod", "node rack1-a rack1-b"),
        ("--profile web --state installed,failed", "rack1-c"),
        ("*o* --added", ""),
    ] {
        let words = Vec::from_iter(["machine", "list"].into_iter().chain(words.split(' ')));
        assert_eq!(names(&rig.json(&words)?), picked, "{words:?}");
    }
    for (words, said) in [
        (&["machine", "show", "rakc1-a"][..], "did you mean rack1-a?"),
        (&["install", "node", "ndoe"], "did you mean node?"),
        (&["explain", "onw"], "did you mean own?"),
        (&["render", "nod", "ipxe"], "did you mean node?"),
        (&["cluster", "status", "prdo"], "did you mean prod?"),
        (&["image", "pull", "disc"], "did you mean disk?"),
        (&["cancel", "--profile", "wbe"], "did you mean web?"),
        (&["cancel", "rack2-*"], "no machine fits rack2-*"),
        (&["cancel", "--state", "failed"], "no declared machine fits"),
    ] {
        let refusal = rig.refusal(words)?;
        assert!(refusal.contains(said), "{words:?}: {refusal}");
    }
    assert_eq!(rig.daemon.machine("node")?["order"], json!(null));
    assert_eq!(rig.daemon.command(&["install"]).output()?.status.code(), Some(2));
    Ok(())
}

#[test]
fn a_wipe_lists_its_disks_and_is_asked_about_unless_a_script_names_each_machine() -> Result<()> {
    skip_unless_enabled!();
    let rig = rig()?;
    let is_ordered = |name| rig.daemon.machine(name).map(|machine| machine["order"]["wipe"] == true);
    let said = rig.refusal(&["install", "rack1-[cs]*", "--wipe"])?;
    assert!(said.contains("rack1-c (installed)") && said.contains("left out: 1") && said.contains("`--yes`"), "{said}");
    assert!(rig.refusal(&["install", "prod", "--wipe"])?.contains("of 2 machines"));
    assert!(rig.refusal(&["machine", "remove", "rack1-*"])?.contains("`--yes`"));
    assert!(!is_ordered("rack1-c")? && !is_ordered("rack1-a")?);
    rig.daemon.cli(&["install", "rack1-[cs]*", "--wipe", "--yes"])?;
    rig.daemon.cli(&["install", "own", "--wipe"])?;
    assert!(is_ordered("rack1-c")? && is_ordered("own")?);

    rig.node.ssh_ready(&rig.node.netboot()?, "used", &[])?;
    for (answer, is_taken) in [("\n", false), ("yes\n", true)] {
        let (screen, succeeded) = answering(&mut on_a_terminal(&rig, "install node --wipe >/dev/null 2>&1"), answer)?;
        assert!(screen.contains("wipe /dev/sda (8 GiB, serial it's $(mine), holds data)"), "{screen}");
        assert_eq!((succeeded, is_ordered("node")?), (is_taken, is_taken), "{screen}");
    }
    let (screen, succeeded) = answering(&mut on_a_terminal(&rig, "cluster rebuild prod --wipe"), "no\n")?;
    assert!(!succeeded && screen.contains("rack1-b (pending)") && screen.contains("nothing was changed"), "{screen}");
    Ok(())
}

#[test]
fn tables_line_up_and_have_colour_only_on_a_terminal() -> Result<()> {
    skip_unless_enabled!();
    let rig = rig()?;
    let plain = rig.daemon.cli(&["machine", "list"])?;
    let column = plain.find("MAC").context("no header")?;
    assert!(plain.lines().skip(1).all(|line| line.find("52:54") == Some(column)) && !plain.contains('\x1b'), "{plain}");
    let screen = answering(&mut on_a_terminal(&rig, "machine list"), "")?.0;
    assert!(screen.contains("\x1b[32minstalled\x1b[0m"), "{screen:?}");
    assert_eq!(console::strip_ansi_codes(&screen).replace('\r', ""), plain);
    assert_eq!(answering(on_a_terminal(&rig, "machine list").env("NO_COLOR", "1"), "")?.0.replace('\r', ""), plain);
    Ok(())
}

#[test]
fn follow_shows_each_machines_step_and_stays_when_one_fails() -> Result<()> {
    skip_unless_enabled!();
    for is_live in [false, true] {
        let rig = Rig::new()?;
        let log = rig.path("follow.log");
        let mut command = match is_live {
            true => on_a_terminal(&rig, "install node own --follow"),
            false => rig.daemon.command(&["install", "node", "own", "--follow"]),
        };
        let mut follower = Process::spawn_logged(&mut command, &log)?;
        let screen = || Ok::<_, anyhow::Error>(console::strip_ansi_codes(&fs::read_to_string(&log)?).into_owned());
        let wait_for_line = |parts: &[&str]| {
            let is_it = |line: &str| parts.iter().all(|part| line.contains(part));
            wait_until(&format!("{parts:?}"), PATIENCE, || Ok(screen()?.lines().any(is_it)))
                .with_context(|| screen().unwrap())
        };
        wait_for_line(&["own   pending", " 0:"])?;
        rig.node.post(&rig.node.netboot()?, &json!({"stage": "failed", "detail": "no disk"}))?;
        wait_for_line(&["node  failed", "no disk"])?;
        let token = rig.own.netboot()?;
        rig.own.stage(&token, "install-start")?;
        rig.own.post(&token, &json!({"stage": "installing", "detail": "40%"}))?;
        wait_for_line(&["own   installing", "40%"])?;
        rig.own.post(&token, &json!({"stage": "failed", "detail": "no mirror"}))?;
        assert_eq!(follower.wait(PATIENCE)?.code(), Some(1));
        assert_eq!(fs::read_to_string(&log)?.contains("\x1b[1A"), is_live, "a line is drawn again only on a terminal");
    }
    Ok(())
}

#[test]
fn every_kind_of_command_speaks_json() -> Result<()> {
    skip_unless_enabled!();
    let rig = rig()?;
    let ordered = rig.daemon.command(&["install", "node", "rack1-switch", "--json"]).output()?;
    let told: Value = serde_json::from_slice(&ordered.stdout)?;
    assert_eq!((ordered.status.code(), &told[0]["machine"]["order"]["wipe"]), (Some(1), &json!(false)));
    assert!(told[1]["error"].to_string().contains("no profile"));
    assert_eq!(names(&rig.json(&["wait", "rack1-c", "--for", "done"])?), "rack1-c");
    assert_eq!(rig.json(&["reload"])?["machines"], 6);
    assert_eq!(rig.json(&["render", "node", "ipxe"])?["lines"][0], "#!ipxe");
    for words in [
        "check",
        "cancel node",
        "boot node --once rescue",
        "machine add x --mac 525400000099",
        "machine rename x y",
        "machine remove y",
        "machine export",
        "cluster create prod",
        "image pull disk",
        "token create t",
        "token list",
        "token revoke t",
        "leases",
        "networks",
        "logs node",
    ] {
        rig.json(&Vec::from_iter(words.split(' ')))?;
    }
    assert_eq!(rig.daemon.cli(&["--json", "events", "own"])?, "");
    assert_eq!(rig.daemon.command(&["--json", "ssh", "node"]).output()?.status.code(), Some(2));
    Ok(())
}

#[test]
fn bash_completes_names_from_the_daemon_or_else_from_the_files() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = rig()?;
    let config = rig.path("muster.toml");
    let complete = |line: &str| {
        let script = r#"PATH=${0%/*}:$PATH; . <(muster completions bash); read -ra spec < <(complete -p muster)
            COMP_WORDS=(muster "$@") COMP_CWORD=$#; "${spec[-2]}" muster "${!#}"; echo "${COMPREPLY[@]}""#;
        Command::new("bash").args(["-c", script, MUSTER, "--config"]).arg(&config).args(line.split(' ')).checked()
    };
    for (line, offered) in [
        ("install node rack1-s", "rack1-switch"),
        ("machine show n", "node"),
        ("cluster status p", "prod"),
        ("machine list --profile w", "web"),
        ("image pull d", "disk"),
        ("power rack1-s", "rack1-switch"),
        ("power node cy", "cycle"),
        ("machine imp", "import"),
    ] {
        assert_eq!(complete(line)?.trim(), offered, "{line}");
    }
    rig.daemon.kill()?;
    assert_eq!(complete("explain rack1-s")?.trim(), "rack1-switch");
    Ok(())
}

#[test]
fn a_daemon_out_of_reach_is_told_with_the_mend() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    fs::set_permissions(rig.path(""), fs::Permissions::from_mode(0o755))?;
    fs::copy(MUSTER, rig.path("muster"))?;
    let mut stranger = Command::new("setpriv");
    stranger.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(rig.path("muster"));
    let said = String::from_utf8(
        stranger.args(["machine", "list"]).env("MUSTER_CONFIG", rig.path("muster.toml")).output()?.stderr,
    )?;
    assert!(said.contains("you may not use") && said.contains("usermod -aG muster"), "{said}");
    rig.daemon.kill()?;
    assert!(rig.refusal(&["machine", "list"])?.contains("sudo systemctl start muster"));
    Ok(())
}
