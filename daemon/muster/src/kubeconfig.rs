//! From a kubeconfig to the settings of a client.

use std::{path::Path, time::Duration};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const INVALID: &str = "it is not a valid kubeconfig";

pub fn read(path: &Path) -> Result<Kubeconfig, String> {
    // kube would panic on UTF-16 that ends within a character.
    if std::fs::read(path)
        .is_ok_and(|bytes| matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && bytes.len() % 2 == 1)
    {
        return Err(INVALID.to_owned());
    }
    Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // A parser's message may quote the file's keys.
        _ => INVALID.to_owned(),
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

#[cfg(test)]
mod tests {
    #[test]
    fn utf16_that_is_cut_short_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"\xff\xfea\0b").unwrap();
        assert_eq!(super::read(file.path()).unwrap_err(), super::INVALID);
    }
}
