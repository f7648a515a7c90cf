//! Fetching what an InfraEnv boots, since iPXE would not trust the hub's certificate. Its URLs hold a token.

use std::{path::Path, time::Duration};

use reqwest::{Client, Response};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::{fs::File, io::AsyncWriteExt};

use super::Spoke;
use crate::{
    config::{Certificate, Trust},
    error::chain,
    openshift::{Error, agent, files, objects::text},
    power::drivers::tls,
    render::BootFile,
};

const STALL: Duration = Duration::from_mins(2);
const LARGEST_FILE: usize = 8 << 30;
const LARGEST_SCRIPT: usize = 64 << 10;

/// Returns the kernel's arguments.
pub async fn fetch(spoke: &Spoke<'_>, urls: &Value) -> Result<Vec<String>, Error> {
    let bundle = spoke.hub.ingress_authority().await?.unwrap_or_default();
    let authorities = CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten().map(|der| Certificate::of_der(&der));
    let trusts = [Trust::System, Trust::Authorities(authorities.collect())];
    let (folder, id) = (&spoke.site.settings.folder, spoke.installation.id);
    files::make_folder(&folder.work(id))?;
    let script = folder.agent_file(id, "script");
    download(&trusts, ("script", text(&urls["ipxeScript"])), &script, LARGEST_SCRIPT).await?;
    for (file, key) in [(BootFile::Kernel, "kernel"), (BootFile::Initrd(0), "initrd"), (BootFile::Rootfs, "rootfs")] {
        download(&trusts, (key, text(&urls[key])), &folder.agent_file(id, file), LARGEST_FILE).await?;
    }
    agent::kernel_arguments(&script, &files::read(&script)?)
}

/// One that is whole is not fetched again.
async fn download(
    trusts: &[Trust; 2],
    (file, url): (&'static str, &str),
    path: &Path,
    limit: usize,
) -> Result<(), Error> {
    if path.exists() {
        return Ok(());
    }
    let failed = |error: reqwest::Error| Error::Download { file, why: chain(&error.without_url()) };
    let mut answer = match get(&trusts[1], url).await {
        Err(error) if error.is_connect() => get(&trusts[0], url).await.map_err(|_| error),
        answer => answer,
    }
    .map_err(failed)?;
    let draft = path.with_extension("part");
    let (mut out, mut bytes) = (File::create(&draft).await.map_err(Error::file("write", &draft))?, 0);
    while let Some(chunk) = answer.chunk().await.map_err(failed)? {
        bytes += chunk.len();
        if bytes > limit {
            return Err(Error::Download { file, why: "it is too large".to_owned() });
        }
        out.write_all(&chunk).await.map_err(Error::file("write", &draft))?;
    }
    out.flush().await.and(out.sync_all().await).map_err(Error::file("write", &draft))?;
    tokio::fs::rename(&draft, path).await.map_err(Error::file("write", path))
}

async fn get(trust: &Trust, url: &str) -> reqwest::Result<Response> {
    // HTTPS_PROXY is not for the hub's API either.
    let client = Client::builder().tls_backend_preconfigured(tls::config(trust)).no_proxy();
    client.connect_timeout(STALL).read_timeout(STALL).build()?.get(url).send().await?.error_for_status()
}
