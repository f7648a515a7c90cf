//! A container registry, over plain HTTP, with the images of a kubeadm cluster.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::artefacts::{ContainerImage, container_images, registry_program};
use crate::{CommandExt, Namespace, Process, files, wait_until};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Registry {
    process: Process,
    namespace: Namespace,
    host: String,
    directory: PathBuf,
}

impl Registry {
    pub(crate) fn start(namespace: &Namespace, address: Ipv4Addr, directory: &Path) -> Result<Self> {
        let (host, directory) = (format!("{address}:5000"), directory.join("registry"));
        let (settings, storage) = (directory.join("config.yml"), json!({ "rootdirectory": directory }));
        let config = json!({ "version": "0.1", "storage": { "filesystem": storage }, "http": { "addr": host } });
        files::write(&settings, config.to_string())?;
        let mut serve = namespace.command(registry_program()?);
        let process = Process::spawn_logged(serve.arg("serve").arg(settings), &directory.join("registry.log"))?;
        let mut registry = Self { process, namespace: namespace.clone(), host, directory };
        wait_until("the registry to answer", START_TIMEOUT, || {
            registry.process.ensure_running()?;
            registry.curl().arg(registry.url("")).succeeds()
        })?;
        container_images()?.iter().try_for_each(|image| registry.push(image))?;
        Ok(registry)
    }

    /// `ADDRESS:PORT`
    pub fn host(&self) -> &str {
        &self.host
    }

    fn push(&self, image: &ContainerImage) -> Result<()> {
        let upload = |kind, file: &Path| self.upload(image.name, &format!("application/vnd.oci.image.{kind}"), file);
        let layers = image.layers.iter().map(|layer| upload("layer.v1.tar", layer)).collect::<Result<Vec<_>>>()?;
        let digests: Vec<_> = layers.iter().map(|layer| &layer["digest"]).collect();
        // A sandbox runs this, and every pod names its own command.
        let process =
            json!({ "Cmd": ["busybox", "sleep", "infinity"], "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"] });
        let rootfs = json!({ "type": "layers", "diff_ids": digests });
        let config = json!({ "architecture": "amd64", "os": "linux", "config": process, "rootfs": rootfs });
        let config_file = self.directory.join("image.json");
        files::write(&config_file, config.to_string())?;
        let config = upload("config.v1+json", &config_file)?;
        let manifest = json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers });
        let mut put = self.curl();
        put.args([
            "--request",
            "PUT",
            "--header",
            &format!("Content-Type: {MANIFEST}"),
            "--data",
            &manifest.to_string(),
        ]);
        put.arg(self.url(&format!("{}/manifests/{}", image.name, image.tag))).checked().map(drop)
    }

    /// Returns the blob's descriptor.
    fn upload(&self, image: &str, media_type: &str, file: &Path) -> Result<Value> {
        let digest = format!("sha256:{}", files::sha256(file)?);
        let begin = ["--request", "POST", "--write-out", "%header{location}"];
        let session = self.curl().args(begin).arg(self.url(&format!("{image}/blobs/uploads/"))).checked()?;
        self.curl().arg("--upload-file").arg(file).arg(format!("{session}&digest={digest}")).checked()?;
        Ok(json!({ "mediaType": media_type, "digest": digest, "size": file.metadata()?.len() }))
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/v2/{path}", self.host)
    }

    fn curl(&self) -> Command {
        let mut curl = self.namespace.command("curl");
        curl.args(["--fail-with-body", "--silent", "--show-error"]);
        curl
    }
}
