//! The agent-based method, in which the machines boot an image that installs them without further help.

use std::{fs, path::Path};

use muster_core::cluster::Installation;
use serde_json::{Value, json};

use super::{Error, Site, files, install_config, installer::Installer, preflight::Survey};
use crate::{config::openshift::pool_name, render::BootFile};

/// The installer writes its script only for a base URL. muster reads the kernel's arguments from it, and no URL.
const BASE_URL: &str = "http://muster.invalid";

pub(super) async fn make(
    site: Site<'_>,
    survey: &Survey,
    manifests: &[Value],
    new: &mut Installation,
) -> Result<(), Error> {
    let (folder, arch) = (&site.settings.folder, site.settings.arch);
    let work = &folder.work(new.id);
    let installer = Installer::new(site, work, Some(survey));
    let version = new.version.insert(installer.version().await?);
    files::write(&work.join("install-config.yaml"), install_config::render(site, survey, version).expose())?;
    files::write(&work.join("agent-config.yaml"), format!("{:#}\n", agent_config(site, survey)))?;
    files::of_manifests(manifests)
        .try_for_each(|(name, text)| files::write(&work.join("openshift").join(name), text))?;
    installer.run("agent create pxe-files").await?;

    let made = |end: &str| work.join(format!("boot-artifacts/agent.{arch}{end}"));
    for (file, end) in
        [(BootFile::Kernel, "-vmlinuz"), (BootFile::Initrd(0), "-initrd.img"), (BootFile::Rootfs, "-rootfs.img")]
    {
        let moved = fs::rename(made(end), folder.agent_file(new.id, file));
        moved.map_err(Error::file("find the installer's", &made(end)))?;
    }
    new.kernel_args = kernel_arguments(&made(".ipxe"), &files::read(&made(".ipxe"))?)?;
    files::take_credentials(work, new)
}

/// No host has a `networkConfig`, since DHCP gives each its reserved address.
fn agent_config(Site { app, cluster, .. }: Site, Survey { plan, .. }: &Survey) -> Value {
    let hosts = plan.members().map(|(machine, role)| {
        let cards = machine
            .nics
            .iter()
            .enumerate()
            .map(|(index, nic)| json!({"name": format!("eth{index}"), "macAddress": nic.mac}));
        let host = json!({"hostname": machine.name, "role": pool_name(role), "interfaces": Vec::from_iter(cards)});
        install_config::with_disk_hints(host, machine)
    });
    let first = plan.control_planes.first();
    let mut config = json!({
        "apiVersion": "v1beta1",
        "kind": "AgentConfig",
        "metadata": {"name": cluster.name},
        "rendezvousIP": first.and_then(|machine| machine.node_address(&app.config())),
        "bootArtifactsBaseURL": BASE_URL,
        "hosts": Vec::from_iter(hosts),
    });
    if let Some(servers) = time_servers(plan) {
        config["additionalNTPSources"] = servers;
    }
    config
}

/// The agents refuse to install on clocks that disagree.
pub fn time_servers(plan: &super::plan::Plan) -> Option<Value> {
    let servers = &plan.control_planes.first()?.profile.as_ref()?.system.ntp;
    (!servers.is_empty()).then(|| json!(servers))
}

/// Those of the script's `kernel` line that name no file. `origin` names the script in an error.
pub fn kernel_arguments(origin: &Path, script: &str) -> Result<Vec<String>, Error> {
    let line = script.lines().find_map(|line| line.trim().strip_prefix("kernel "));
    let words = line.ok_or_else(|| Error::unusable(origin, "it boots no kernel"))?.split_whitespace().skip(1);
    let names_a_file = |word: &&str| word.starts_with("initrd=") || word.starts_with("coreos.live.rootfs_url=");
    Ok(words.filter(|word| !names_a_file(word)).map(str::to_owned).collect())
}
