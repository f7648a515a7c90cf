//! From a kubeconfig to the settings of a client.

use std::{path::Path, time::Duration};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn read(path: &Path) -> Result<Kubeconfig, String> {
    Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // A parser's message may quote the file's keys.
        _ => "it is not a valid kubeconfig".to_owned(),
    })
}

pub async fn configure(kubeconfig: Kubeconfig) -> Result<kube::Config, String> {
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(|error| error.to_string())?;
    if config.accept_invalid_certs {
        return Err(
            "it has `insecure-skip-tls-verify`; give it the cluster's `certificate-authority-data` instead".into()
        );
    }
    // HTTPS_PROXY is for downloads.
    config.proxy_url = None;
    // An eviction that a disruption budget forbids is a 429, which is to be told and not waited out.
    config.default_retry = false;
    config.connect_timeout = Some(REQUEST_TIMEOUT);
    config.read_timeout = Some(REQUEST_TIMEOUT);
    Ok(config)
}
