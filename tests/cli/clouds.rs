//! What `muster check` can tell of a cloud.

use std::fs;

use super::Controller;

fn with_cloud(name: &str) -> Controller {
    let bmc = format!("{{ address = 'ironic://', clouds_file = 'clouds.yaml', cloud = '{name}' }}");
    Controller::with(&format!("[server]\nstate_dir = 'state'\n[machine.n1]\nmac = '52:54:00:00:00:01'\nbmc = {bmc}"))
}

#[test]
fn check_reads_the_cloud() {
    let clouds = "clouds:\n  open: {auth_type: none, endpoint: 'http://ironic.invalid'}\n  half: {auth: {username: u}}";
    assert!(with_cloud("open").error("check", 1).contains("clouds.yaml: No such file"));
    for (name, said) in [("open", None), ("opne", Some("did you mean `open`")), ("half", Some("no `auth_url`"))] {
        let controller = with_cloud(name);
        fs::write(controller.0.path().join("clouds.yaml"), clouds).unwrap();
        match said {
            Some(said) => assert!(controller.error("check", 1).contains(said), "{name}"),
            None => assert!(controller.output("check").contains("is valid")),
        }
    }
}
