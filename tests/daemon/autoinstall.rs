//! Ubuntu's user-data, as cloud-init and Subiquity read it.

use std::{env, fs};

use anyhow::Result;
use muster_lab::{Toolbox, note, skip_unless_enabled};
use serde_json::{Value, json};

use crate::{
    desk::{Desk, HOSTILE, KEY},
    preseed::{EVERY_KEY, LVM},
};

const ISO: &str = "iso = 'https://images.invalid/ubuntu.iso'";
const SCHEMA_VARIABLE: &str = "MUSTER_AUTOINSTALL_SCHEMA";

/// Subiquity writes its file in this way, and gives `user-data` to the installed system's cloud-init.
const EXTRACT: &str = r##"python3 -c 'import yaml
answers = yaml.safe_load(open("/user-data"))["autoinstall"]
yaml.dump(answers, open("/autoinstall.yaml", "w"), indent=4, explicit_start=True, explicit_end=True)
open("/first-boot", "w").write("#cloud-config\n" + yaml.dump(answers["user-data"]))'"##;
/// Alone, it can touch no disk.
const HOOKS: &str = include_str!("../../templates/autoinstall.sh");

fn desk(keys: &str) -> Result<Desk> {
    Desk::new(ISO, &format!("installer = 'autoinstall'\n{keys}"))
}

fn with_template(template: &str) -> Result<Desk> {
    let desk = desk(&format!("templates.autoinstall = 'own.j2'\nvariables.value = {}", toml::Value::from(hostile())))?;
    desk.write("own.j2", template)?;
    Ok(desk)
}

fn hostile() -> String {
    format!("{HOSTILE}\nshutdown: poweroff\u{85}\u{2028}- {{a: *b}}")
}

fn serve(toolbox: &Toolbox, desk: &Desk) -> Result<()> {
    toolbox.write("/user-data", 0o644, desk.render("user-data")?)?;
    toolbox.shell(EXTRACT).map(drop)
}

fn choose_disk(toolbox: &Toolbox, firmware: &str) -> Result<()> {
    let order = format!(
        "DISK=/dev/nvme1n1; volume_group() {{ echo system_01234567; }}; firmware_kind() {{ echo {firmware}; }}"
    );
    toolbox.shell(&format!("{HOOKS}\n{order}\nfill_in_answers")).map(drop)
}

fn answers(toolbox: &Toolbox) -> Result<Value> {
    let dump = "python3 -c 'import json, yaml; print(json.dumps(yaml.safe_load(open(\"/autoinstall.yaml\"))))'";
    Ok(serde_json::from_str(&toolbox.shell(dump)?)?)
}

#[test]
fn cloud_init_accepts_every_variant_in_the_installer_and_at_first_boot() -> Result<()> {
    skip_unless_enabled!();
    let toolbox = Toolbox::answer_checkers()?;
    let validate = |file: &str| toolbox.shell(&format!("cloud-init schema --config-file {file} || echo refused"));
    for keys in ["", EVERY_KEY, LVM] {
        serve(&toolbox, &desk(keys)?)?;
        for file in ["/user-data", "/first-boot"] {
            let said = validate(file)?;
            assert!(said.contains("Valid schema") && !said.contains("eprecat"), "{said}");
        }
    }
    serve(
        &toolbox,
        &with_template("{% extends 'autoinstall' %}{% block user_data %}\n    runcmd: 7\n{% endblock %}")?,
    )?;
    assert!(validate("/first-boot")?.contains("refused"));
    Ok(())
}

#[test]
fn subiquitys_schema_accepts_every_variant_as_served_and_for_the_chosen_disk() -> Result<()> {
    skip_unless_enabled!();
    let Some(schema) = env::var_os(SCHEMA_VARIABLE) else {
        note(&format!(
            "skipped: no package has Subiquity's autoinstall-schema.json; give its path in {SCHEMA_VARIABLE}"
        ));
        return Ok(());
    };
    let toolbox = Toolbox::answer_checkers()?;
    toolbox.write("/schema.json", 0o644, fs::read(schema)?)?;
    // The schema lets unknown keys pass, and Subiquity drops them with a warning.
    let validate = || {
        toolbox.shell(
            "python3 -c 'import json, jsonschema, yaml
schema = dict(json.load(open(\"/schema.json\")), additionalProperties=False)
jsonschema.validate(yaml.safe_load(open(\"/autoinstall.yaml\")), schema)'",
        )
    };
    for (keys, firmware) in [("", "bios"), (EVERY_KEY, "uefi"), (LVM, "uefi")] {
        serve(&toolbox, &desk(keys)?)?;
        validate()?;
        choose_disk(&toolbox, firmware)?;
        validate()?;
    }
    serve(
        &toolbox,
        &with_template("{% extends 'autoinstall' %}{% block sections %}\n  updates: some\n{% endblock %}")?,
    )?;
    assert!(validate().is_err());
    Ok(())
}

#[test]
fn the_order_puts_disk_and_boot_loader_into_the_file_that_subiquity_wrote() -> Result<()> {
    skip_unless_enabled!();
    let toolbox = Toolbox::answer_checkers()?;
    for (firmware, boots_from) in [("bios", "disk"), ("uefi", "efi")] {
        serve(&toolbox, &desk(LVM)?)?;
        choose_disk(&toolbox, firmware)?;
        let storage = answers(&toolbox)?["storage"]["config"].take();
        assert!(!storage.to_string().contains("muster"), "{storage}");
        let all = |key: &str, value: Value, field: &str| -> Value {
            storage.as_array().into_iter().flatten().filter(|it| it[key] == value).map(|it| it[field].clone()).collect()
        };
        assert_eq!(all("type", json!("disk"), "path"), json!(["/dev/nvme1n1"]));
        assert_eq!(all("grub_device", json!(true), "id"), json!([boots_from]));
        assert_eq!(all("type", json!("lvm_volgroup"), "name"), json!(["system_01234567"]));
        assert_eq!(all("type", json!("lvm_partition"), "size"), json!([1 << 30, -1]));
        assert_eq!(all("type", json!("mount"), "path"), json!(["/boot/efi", "/boot", "", "/"]));
    }
    Ok(())
}

#[test]
fn keys_and_hostile_values_arrive_intact_and_own_commands_run_inside_the_handshake() -> Result<()> {
    skip_unless_enabled!();
    let toolbox = Toolbox::answer_checkers()?;
    serve(&toolbox, &desk(EVERY_KEY)?)?;
    let read = answers(&toolbox)?;
    assert_eq!(read["ssh"]["authorized-keys"][1], format!("{KEY} {HOSTILE}"));
    assert_eq!(
        [&read["locale"], &read["keyboard"]["layout"], &read["timezone"]],
        ["de_DE.UTF-8", "de", "Europe/Madrid"]
    );
    assert_eq!(read["packages"], json!(["openssh-server", "sudo", "vim"]));
    assert_eq!(read["apt"]["conf"], "Acquire::http::Proxy::apt.lab.example.com \"DIRECT\";\n");
    let sources = &read["apt"]["sources"];
    assert_eq!(
        sources["installer-near.list"],
        json!({"source": "deb [trusted=yes] http://apt.lab.example.com/flat ./"})
    );
    assert_eq!(sources["installer-far.list"]["source"], "deb https://apt.example/x stable main");
    assert!(!read.to_string().contains("hunter"));

    let own = "  early-commands: [[echo, {{ vars.value }}]]\n  late-commands: [sync]\n";
    serve(
        &toolbox,
        &with_template(&format!("{{% extends 'autoinstall' %}}{{% block sections %}}\n{own}{{% endblock %}}"))?,
    )?;
    let read = answers(&toolbox)?;
    assert_eq!(read["early-commands"][1], "sh /run/muster/runtime.sh begin");
    assert_eq!(read["early-commands"][2], json!(["echo", hostile()]));
    assert_eq!(read["late-commands"], json!(["sync", "sh /run/muster/runtime.sh finish /target"]));
    assert_eq!(read["shutdown"], "reboot");
    Ok(())
}

#[test]
fn a_file_that_would_let_subiquity_choose_a_disk_is_refused() -> Result<()> {
    let refusal = |desk: Desk| desk.render("user-data").unwrap_err().to_string();
    assert!(refusal(with_template("autoinstall: {version: 1}")?).contains("`storage` must name muster's disk"));
    assert!(refusal(with_template("version: 1")?).contains("the key `autoinstall`"));
    let guided = "autoinstall: {version: 1, storage: {layout: {name: lvm, match: {path: {{ disk }} }}}}";
    assert!(with_template(guided)?.render("user-data")?.contains("runtime.sh begin"));
    let tree = Desk::new("tree = 'https://images.invalid/ubuntu'", "installer = 'autoinstall'")?;
    assert!(refusal(tree).contains("boots from a whole ISO"));
    Ok(())
}

#[test]
fn the_iso_is_named_for_casper_and_kept_from_cloud_init() -> Result<()> {
    for loader in ["ipxe", "grub"] {
        let script = desk("")?.render(loader)?.replace('\'', "");
        let words = [
            " autoinstall ",
            " url=http://SERVER:8888/_/repo/os.iso",
            " cloud-config-url=http://SERVER:8888/_/machines/node/user-data?",
        ];
        assert!(words.iter().all(|word| script.contains(word)), "{script}");
    }
    Ok(())
}
