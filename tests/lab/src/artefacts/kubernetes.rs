//! Kubernetes' programs: from conda-forge where micromamba is at hand, else from upstream.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cache::Cache;
use crate::command::is_on_path;
use crate::process::run_long;
use crate::{files, tethered};

pub(super) const VERSION: &str = "1.34.3";
const PROGRAMS: [&str; 5] = ["kubeadm", "kubectl", "kubelet", "kube-apiserver", "kube-controller-manager"];

/// The directory that holds kubeadm, kubectl, kubelet and the control plane's programs.
pub fn kubernetes() -> Result<PathBuf> {
    fetch("kubernetes", &PROGRAMS)
}

/// The directory that holds kube-scheduler and kube-proxy, which only a cluster that runs pods needs.
pub(super) fn scheduler_and_proxy() -> Result<PathBuf> {
    fetch("scheduler-and-proxy", &["kube-scheduler", "kube-proxy"])
}

fn fetch(name: &str, programs: &[&str]) -> Result<PathBuf> {
    Cache::open()?.get(name, (VERSION, programs), |out| {
        if is_on_path("micromamba") {
            from_conda_forge(programs, out)
        } else {
            from_release(&format!("https://dl.k8s.io/release/v{VERSION}/bin/linux/amd64"), programs, out)
        }
    })
}

fn from_conda_forge(programs: &[&str], out: &Path) -> Result<()> {
    let scratch = files::scratch_directory()?;
    let prefix = scratch.path().join("environment");
    run_long(
        tethered("micromamba")
            // It would list the environment in the home directory, and keep its downloads there.
            .env("HOME", scratch.path())
            .env("MAMBA_ROOT_PREFIX", scratch.path().join("root"))
            .args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"])
            .arg(&prefix)
            .args(["server", "node", "client"].map(|part| format!("kubernetes-{part}={VERSION}"))),
    )?;
    programs.iter().try_for_each(|name| files::copy(&prefix.join("bin").join(name), &out.join(name)))
}

fn from_release(url: &str, programs: &[&str], out: &Path) -> Result<()> {
    for name in programs {
        let (program, checksum) = (out.join(name), out.join(format!("{name}.sha256")));
        download(&format!("{url}/{name}"), &program)?;
        download(&format!("{url}/{name}.sha256"), &checksum)?;
        let (actual, published) = (files::sha256(&program)?, fs::read_to_string(checksum)?);
        ensure!(
            published.split_whitespace().next() == Some(&actual),
            "{url}/{name} has the SHA-256 {actual}, but {} is published",
            published.trim()
        );
        fs::set_permissions(program, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn download(url: &str, to: &Path) -> Result<()> {
    run_long(
        tethered("curl")
            .args(["--fail", "--silent", "--show-error", "--location", "--retry", "3"])
            .args(["--noproxy", "127.0.0.1", url, "--output"])
            .arg(to),
    )
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    /// Serves `program` under every name, beside the checksum of "abc".
    fn release_server(program: &'static str) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: String = lines.take_while(|line| !line.is_empty()).collect();
                let body = if request.contains(".sha256 ") { SHA256_OF_ABC } else { program };
                let _ = write!(stream, "HTTP/1.0 200 OK\r\n\r\n{body}");
            }
        });
        Ok(url)
    }

    #[test]
    fn a_release_is_downloaded_and_made_executable() -> Result<()> {
        crate::skip_unless_enabled!();
        let out = files::scratch_directory()?;
        from_release(&release_server("abc")?, &PROGRAMS, out.path())?;
        for program in PROGRAMS.map(|name| out.path().join(name)) {
            assert_eq!(files::read(&program)?, b"abc");
            assert_eq!(program.metadata()?.permissions().mode() & 0o777, 0o755);
        }
        Ok(())
    }

    #[test]
    fn a_download_that_differs_from_its_checksum_is_refused() -> Result<()> {
        crate::skip_unless_enabled!();
        let out = files::scratch_directory()?;
        let error = from_release(&release_server("ab")?, &PROGRAMS, out.path()).unwrap_err();
        assert!(error.to_string().ends_with(&format!("but {SHA256_OF_ABC} is published")));
        Ok(())
    }
}
