mod bmc;
mod clusters;
mod dns;
mod files;
mod host_leases;
mod ignition;
mod links;
mod mistakes;
mod openshift;
mod secrets;
mod steps;
mod system;
mod values;
mod vips;

use std::{fs, path::PathBuf};

use tempfile::TempDir;

use super::{Config, Machine, Problems, Profile};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEcyPhcOrCaj6sGullsTg6hDMQxhYmG29EqyPfmE58bs ops";

/// Something of every kind, for the text under test to refer to.
const LAB: &str = r#"
[network.lab]
interface = "eth1"
subnet = "10.0.0.0/24"
range = "10.0.0.100-10.0.0.199"
gateway = "10.0.0.1"

[image.debian]
disk_image = "images/debian.raw"

[image.rescue]
kernel = "https://mirror.example/vmlinuz"
initrd = "./initrd"

[profile.node]
installer = "disk-image"
image = "debian"
kernel_args = "quiet"
timeouts = { boot = "5m", join = "1h" }

[cluster.prod]
kind = "kubeadm"
kubeconfig = "admin.conf"

[machine.first]
mac = "52:54:00:ab:00:01"
ip = "10.0.0.101"
profile = "node"
cluster = "prod"
"#;

/// A configuration folder that keeps its state inside itself.
struct Folder(TempDir);

impl Folder {
    fn with_main(text: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("muster.toml", text).write("conf.d/0-state.toml", "[server]\nstate_dir = \"../state\"\n");
        folder
    }

    /// [`LAB`], with `text` in `conf.d/more.toml`.
    fn lab_and(text: impl AsRef<[u8]>) -> Self {
        let folder = Self::with_main(LAB);
        folder.write("conf.d/more.toml", text);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    fn load(&self) -> Result<Config, Problems> {
        super::load(&self.path("muster.toml"))
    }

    /// Asserts that there are exactly `count` problems and that they say all of `words`.
    #[track_caller]
    fn refused(&self, count: usize, words: &[&str]) -> String {
        let Err(problems) = self.load() else { panic!("loaded, but expected {words:?}") };
        let shown = problems.to_string();
        assert_eq!(problems.len(), count, "{shown}");
        for word in words {
            assert!(shown.contains(word), "no {word:?} in\n{shown}");
        }
        shown
    }
}

fn machine<'a>(config: &'a Config, name: &str) -> &'a Machine {
    &config.machines[&name.parse().unwrap()]
}

fn profile<'a>(config: &'a Config, machine_name: &str) -> &'a Profile {
    machine(config, machine_name).profile.as_ref().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}
