//! muster on a bridge, with one host at the machines' addresses and one that is a stranger.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use muster_lab::{Daemon, Namespace, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const KERNEL: &[u8] = b"0123456789";

/// `own` has a custom runtime and `node` has ours. Each lives on a host of its own.
const SITE: &str = r#"
[server]
state_dir = "state"
socket = "api.sock"

[network.lab]
interface = "lab0"
dhcp = "off"

[image.own]
kernel = "kernel"

[image.disk]
disk_image = "disk.raw"

[machine.own]
mac = "52:54:00:00:00:01"
ip = "192.168.25.11"
installer = "custom"
image = "own"

[machine.node]
mac = "52:54:00:00:00:02"
ip = "192.168.25.12"
installer = "disk-image"
image = "disk"
"#;

pub struct Rig {
    pub daemon: Daemon,
    pub controller: Namespace,
    pub own: Host,
    pub node: Host,
    dir: TempDir,
}

impl Rig {
    pub fn new() -> Result<Self> {
        Self::with("")
    }

    /// `node_keys` are added to `[machine.node]`.
    pub fn with(node_keys: &str) -> Result<Self> {
        Self::in_folder(tempfile::tempdir()?, Path::new(env!("CARGO_BIN_EXE_muster")), node_keys)
    }

    pub fn in_folder(dir: TempDir, binary: &Path, node_keys: &str) -> Result<Self> {
        let mut image = vec![0; 4096];
        image[510..512].copy_from_slice(&[0x55, 0xaa]);
        fs::write(dir.path().join("disk.raw"), image)?;
        fs::write(dir.path().join("kernel"), KERNEL)?;
        fs::write(dir.path().join("muster.toml"), format!("{SITE}{node_keys}"))?;
        let controller = Namespace::new()?;
        controller.add_bridge("lab0", "192.168.25.1/24")?;
        let (own, node) = (Host::new(&controller, "own", 1)?, Host::new(&controller, "node", 2)?);
        let daemon = Daemon::serve(&controller, binary, &dir.path().join("muster.toml"))?;
        Ok(Self { daemon, controller, own, node, dir })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Each of its files holds its own name.
    pub fn supply_ramdisk(&self) -> Result<()> {
        let folder = self.path("state/ramdisk/x86_64");
        fs::create_dir_all(&folder)?;
        Ok(["vmlinuz", "initrd.img"].iter().try_for_each(|name| fs::write(folder.join(name), name))?)
    }

    pub fn edit(&self, old: &str, new: &str) -> Result<()> {
        let config = fs::read_to_string(self.path("muster.toml"))?;
        assert!(config.contains(old), "{old} is not in the configuration");
        Ok(fs::write(self.path("muster.toml"), config.replacen(old, new, 1))?)
    }

    /// Of a kernel too large for the sockets' buffers, so that it lasts until it is finished.
    pub fn begin_download(&self) -> Result<Download> {
        fs::write(self.path("kernel"), vec![7; Download::BYTES])?;
        let mut stream = self.own.connect(8888)?;
        stream.write_all(b"GET /_/machines/own/boot/kernel HTTP/1.1\r\nHost: muster\r\n\r\n")?;
        let mut stream = BufReader::new(stream);
        while stream.skip_until(b'\n')? > 2 {}
        Ok(Download(stream))
    }

    pub fn restart(&mut self) -> Result<()> {
        self.daemon.kill()?;
        self.daemon.start()
    }

    /// The whole answer of the admin socket.
    pub fn admin_get(&self, path: &str) -> Result<String> {
        let (mut stream, mut answer) = (UnixStream::connect(self.path("api.sock"))?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }

    pub fn events(&self, name: &str) -> Result<Vec<Value>> {
        self.daemon.cli(&["events", name, "--json"])?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    /// What a command that must exit with 1 says.
    pub fn refusal(&self, arguments: &[&str]) -> Result<String> {
        let output = self.daemon.command(arguments).output()?;
        assert_eq!(output.status.code(), Some(1), "{arguments:?}");
        Ok(String::from_utf8(output.stderr)?)
    }

    /// Gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<String> {
        fs::write(self.path(name), contents)?;
        Ok(self.path(name).display().to_string())
    }

    /// What a command prints with `--json`.
    pub fn json(&self, arguments: &[&str]) -> Result<Value> {
        let printed = self.daemon.cli(&[arguments, &["--json"]].concat())?;
        serde_json::from_str(&printed).with_context(|| format!("{arguments:?} printed {printed}"))
    }

    pub fn wait_for_status(&self, name: &str, text: &str) -> Result<()> {
        wait_until(&format!("the status {text:?}"), PATIENCE, || {
            Ok(self.daemon.machine(name)?["status"].as_str().is_some_and(|status| status.contains(text)))
        })
    }
}

pub struct Download(BufReader<TcpStream>);

impl Download {
    const BYTES: usize = 32 << 20;

    pub fn finish(&mut self) -> Result<()> {
        let mut kernel = vec![0; Self::BYTES];
        self.0.read_exact(&mut kernel)?;
        assert!(kernel == vec![7; Self::BYTES]);
        Ok(())
    }
}

pub struct Host {
    pub namespace: Namespace,
    name: &'static str,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Host {
    /// At 192.168.25.1N.
    pub fn new(controller: &Namespace, name: &'static str, number: u8) -> Result<Self> {
        let namespace = Namespace::new()?;
        controller.add_veth("lab0", &namespace, "eth0", &format!("52:54:00:00:00:0{number}"))?;
        namespace.ip(&format!("address add 192.168.25.1{number}/24 dev eth0"))?;
        Ok(Self { namespace, name })
    }

    pub fn connect(&self, port: u16) -> Result<TcpStream> {
        let stream = self.namespace.run(|| Ok(TcpStream::connect(("192.168.25.1", port))?))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    /// Raw bytes in and out, since an HTTP library would hide what firmware trips over.
    pub fn exchange(&self, request: &[u8]) -> Result<String> {
        let mut stream = self.connect(8888)?;
        stream.write_all(request)?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }

    pub fn request(&self, method: &str, path: &str, headers: &[&str], body: &str) -> Result<Answer> {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let request = format!("{method} {path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let answer = self.exchange(request.as_bytes())?;
        let (head, body) = answer.split_once("\r\n\r\n").context("no answer")?;
        Ok(Answer { status: head[9..12].parse()?, head: format!("{head}\r\n"), body: body.to_owned() })
    }

    pub fn get(&self, path: &str) -> Result<Answer> {
        self.request("GET", path, &[], "")
    }

    pub fn script(&self) -> Result<String> {
        let answer = self.get(&format!("/_/boot/{}.ipxe", self.name))?;
        assert_eq!(answer.status, 200, "{}", answer.body);
        Ok(answer.body)
    }

    /// Fetches the script, which must boot the installer, and returns the token in it.
    pub fn netboot(&self) -> Result<String> {
        let script = self.script()?;
        let prefix = format!("muster.status=http://192.168.25.1:8888/{}/status?token=", self.name);
        Ok(script.split_whitespace().find_map(|word| word.strip_prefix(&prefix)).context(script.clone())?.to_owned())
    }

    pub fn boots_its_disk(&self) -> Result<bool> {
        let script = self.script()?;
        Ok(script.contains("sanboot") && !script.contains("kernel"))
    }

    pub fn post(&self, token: &str, event: &Value) -> Result<Answer> {
        self.request("POST", &format!("/{}/status?token={token}", self.name), &[], &event.to_string())
    }

    pub fn stage(&self, token: &str, stage: &str) -> Result<()> {
        let answer = self.post(token, &json!({"stage": stage}))?;
        assert_eq!((answer.status, answer.body), (200, format!(r#"{{"ok":true,"stage":"{stage}"}}"#)));
        Ok(())
    }

    /// Comes up as our runtime does, with one disk.
    pub fn ssh_ready(&self, token: &str, contents: &str, host_keys: &[&str]) -> Result<()> {
        let disk = json!({"path": "/dev/sda", "bytes": 8_u64 << 30, "serial": "it's $(mine)", "contents": contents});
        let event = json!({"stage": "ssh-ready", "boot_id": "b1", "host_keys": host_keys, "facts": {"disks": [disk]}});
        assert_eq!(self.post(token, &event)?.status, 200);
        Ok(())
    }

    pub fn order(&self, token: &str) -> Result<Answer> {
        self.get(&format!("/_/machines/{}/order?token={token}", self.name))
    }
}
