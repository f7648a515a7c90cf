//! schemathesis makes requests from the OpenAPI document, sound and unsound, and holds the answers to it.

use anyhow::{Result, ensure};
use muster_lab::{artefacts::PythonPackages, skip_unless_enabled};
use serde_json::json;

use super::{Api, URL};
use crate::power::plug::Plugs;

const CHECKS: &str =
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth";
/// Left to itself, it would hardly hit a name that exists.
const SETTINGS: &str = r#"
[parameters]
"query.wait" = false

[[operations]]
include-path-regex = "^/v1/(machines|explain)/"
parameters = { "path.name" = "node" }

[[operations]]
include-path-regex = "^/v1/clusters/"
parameters = { "path.name" = "prod" }

[[operations]]
include-path-regex = "^/v1/images/"
parameters = { "path.name" = "disk" }
"#;
const CLUSTER: &str = "[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\n[power]\nstagger = '0s'\n";

fn run(settings: &str, phases: &str, examples: u32) -> Result<()> {
    let (schemathesis, plugs) = (PythonPackages::schemathesis()?, Plugs::new()?);
    let api =
        Api::with(&format!("bmc = 'plug'\ncluster = 'prod'\nrole = 'control-plane'\n{}{CLUSTER}", plugs.table()))?;
    let rig = &api.rig;
    rig.node.ssh_ready(&rig.node.netboot()?, "used", &[])?;
    rig.own.post(&rig.own.netboot()?, &json!({"stage": "failed"}))?;
    rig.write("schemathesis.toml", settings)?;

    let mut command = schemathesis.program(&rig.controller, "schemathesis");
    command.current_dir(rig.path("")).args([
        "run",
        &format!("{URL}/v1/openapi.json"),
        "--checks",
        CHECKS,
        "--phases",
        phases,
    ]);
    command.args(["--seed", "1", "--max-examples", &examples.to_string(), "--request-timeout", "120"]);
    command.args(["--header", &format!("Authorization: Bearer {}", api.admin), "--suppress-health-check", "all"]);
    // The streams never end, and a new name would take the machine away from the other operations.
    command
        .args(["--exclude-path-regex", if settings.contains("node") { "stream|watch|rename" } else { "stream|watch" }]);
    let output = command.output()?;
    let report = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    println!("{report}");
    let log = rig.daemon.log()?;
    assert!(log.contains("node: ordered") || !settings.contains("node"), "no request got as far as an order");
    assert!(!log.contains("panicked"), "{log}");
    Ok(())
}

#[test]
fn no_request_gets_a_5xx_or_an_answer_that_the_document_lacks() -> Result<()> {
    skip_unless_enabled!();
    run(SETTINGS, "coverage,fuzzing", 10)
}

mod full {
    use super::*;

    #[test]
    fn nor_do_many_more_with_any_names() -> Result<()> {
        skip_unless_enabled!(full);
        run("[parameters]\n\"query.wait\" = false\n", "coverage,fuzzing", 100)
    }
}
