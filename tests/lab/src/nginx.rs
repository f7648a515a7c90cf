//! A real nginx.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{CommandExt, Namespace, Peer, Process, wait_until};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Nginx {
    process: Process,
    folder: TempDir,
}

impl Nginx {
    /// `settings` are those of its `http` block. Relative paths lie in a folder of its own.
    pub fn start(namespace: &Namespace, settings: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        // Its workers give up root.
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};"));
        let file = format!(
            "daemon off; worker_processes auto; worker_rlimit_nofile 16384; pid nginx.pid;\n\
             events {{ worker_connections 4096; }}\nhttp {{ access_log off; {}\n{settings}\n}}",
            scratch.concat()
        );
        fs::write(folder.path().join("nginx.conf"), file)?;
        let mut command = Peer::Nginx.command(namespace)?;
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut process = Process::spawn_logged(&mut command, &folder.path().join("nginx.log"))?;
        wait_until("nginx to listen", PATIENCE, || {
            process.ensure_running()?;
            Ok(namespace.command("ss").arg("-ltnp").checked()?.contains(&format!("pid={},", process.id())))
        })?;
        Ok(Self { process, folder })
    }

    /// With the manual's example that holds `word`, for muster at 192.168.25.1. It logs to `access.log`.
    pub fn as_documented(namespace: &Namespace, word: &str) -> Result<Self> {
        let manual = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/scaling.md"))?;
        let mut examples = manual.split("```nginx").skip(1).filter_map(|rest| rest.split("```").next());
        let example = examples.find(|example| example.contains(word)).context("the manual has no such example")?;
        let own_paths = example.replace("/var/cache/nginx/", "").replace("/srv/", "");
        Self::start(namespace, &own_paths.replace("server {", "server { access_log access.log;"))
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The lines of its log for each GET of a whole file.
    pub fn downloads(&self) -> Result<Vec<String>> {
        let log = fs::read_to_string(self.path("access.log"))?;
        Ok(log.lines().filter(|line| line.contains("\"GET ") && line.contains("\" 200 ")).map(str::to_owned).collect())
    }
}

impl Drop for Nginx {
    /// Gently, so that it takes its workers along.
    fn drop(&mut self) {
        let _ = self.process.terminate(PATIENCE);
    }
}
