//! An operator's own templates.

use std::fs;

use crate::Controller;

const SITE: &str = r#"
server.state_dir = "state"
image.rocky9 = { iso = "absent.iso", version = "9" }
machine.node1 = { mac = "52:54:00:00:00:01", profile = "node", variables = { rack = 4 } }
machine.node2 = { mac = "52:54:00:00:00:02", profile = "node" }

[profile.node]
installer = "kickstart"
image = "rocky9"
variables = { contact = "Ops & Co", selinux = false }
"#;

fn with_template(document: &str, template: &str) -> Controller {
    let controller = Controller::with(&format!("{SITE}templates.{document} = 'own.j2'"));
    fs::write(controller.0.path().join("own.j2"), template).unwrap();
    controller
}

fn example(page: &str) -> &str {
    page.split("```jinja\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_manuals_block_example_renders_for_each_machine() {
    let controller = with_template("kickstart", example(include_str!("../../docs/templates.md")));
    controller.output("check");
    let kickstart = controller.output("render node1 kickstart");
    for part in ["services --enabled=sshd\n", "selinux --permissive\n", "node1, rack 4: ask \"'Ops & Co'\""] {
        assert!(kickstart.contains(part), "no {part:?} in\n{kickstart}");
    }
    assert!(controller.output("render node2 kickstart").contains("rack unknown"));
}

#[test]
fn a_whole_template_must_keep_the_handshake() {
    let whole = example(include_str!("../../docs/kickstart.md"));
    assert!(with_template("kickstart", whole).output("render node1 kickstart").starts_with("%include"));
    let mistakes = [
        ("{{ handshake.begin }}", "", "needs {{ handshake.begin }}"),
        ("%include /tmp/muster-disk.ks", "", "which hides the other disks"),
        (" --nochroot", "", "with --nochroot"),
        ("autopart", "ignoredisk --only-use=sda", "writes `ignoredisk` itself"),
        ("%end\n%onerror", "%onerror", "`%post --nochroot --erroronfail` lacks its `%end`"),
    ];
    for (right, wrong, cause) in mistakes {
        assert!(with_template("kickstart", &whole.replace(right, wrong)).error("check", 1).contains(cause), "{cause}");
    }
}

#[test]
fn a_block_or_a_condition_on_one_line_ends_that_line() {
    let blocks =
        "{% block storage %}autopart{% endblock %}{% block commands %}{% if true %}a{% endif %}\nb{% endblock %}";
    let kickstart =
        with_template("kickstart", &format!("{{% extends 'kickstart' %}}{blocks}")).output("render node1 kickstart");
    assert!(kickstart.contains("\nautopart\nSTORAGE\n") && kickstart.contains("\na\nb\n%include"), "{kickstart}");
}

#[test]
fn kernel_arguments_that_anaconda_would_run_are_left_to_the_runtime() {
    let controller = Controller::with(&format!("{SITE}kernel_args = 'a=$(id) quiet'"));
    assert!(controller.output("render node1 kickstart").contains("\nbootloader\n"));
    assert!(controller.output("render node1 order").contains("KERNEL_ARGS='a=$(id) quiet'"));
}

#[test]
fn a_variable_that_one_machine_lacks_stops_check_and_serve_with_its_line() {
    let controller =
        with_template("ipxe", "{% extends 'ipxe' %}\n{% block before_boot %}\necho {{ vars.rack }}\n{% endblock %}");
    assert!(controller.output("render node1 ipxe").contains("\necho 4\n\nkernel "));
    for command in ["check", "serve"] {
        assert!(controller.error(command, 1).ends_with("own.j2:3: `vars.rack` is undefined (for node2)\n"));
    }
}

#[test]
fn an_image_that_the_installer_cannot_use_is_an_error() {
    let with_image = |keys| Controller::with(&SITE.replace("version = \"9\"", keys)).error("check", 1);
    assert!(with_image("distribution = 'ubuntu', version = '24.04'").contains("write installer = \"autoinstall\""));
    assert!(with_image("version = '7.9'").contains("Enterprise Linux from 8"));
    assert!(Controller::with(SITE).error("render node1 user-data", 1).contains("takes `kickstart`"));
}

#[test]
fn an_autoinstall_template_cannot_leave_the_disk_to_subiquity_or_lose_a_section() {
    let check = |blocks: &str| {
        let site = SITE.replace("\"kickstart\"", "\"autoinstall\"");
        let controller = Controller::with(&format!("{site}templates.autoinstall = 'own.j2'"));
        fs::write(controller.0.path().join("own.j2"), format!("{{% extends 'autoinstall' %}}{blocks}")).unwrap();
        String::from_utf8(controller.run("check").stderr).unwrap()
    };
    let storage = |text| check(&format!("{{% block storage %}}  storage: {text}{{% endblock %}}"));
    assert_eq!(storage("{layout: {name: lvm, match: {path: {{ disk }} }}}"), "");
    for text in ["{layout: {name: lvm}, x: {{ disk }} }", "{config: [{type: disk, path: {{ disk }} }, {type: disk}]}"] {
        assert!(storage(text).contains("muster's disk and no other"), "{text}");
    }
    assert!(check("{% block sections %}late-commands: []{% endblock %}").contains("stands outside `autoinstall`"));
}
