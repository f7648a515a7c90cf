//! The token with which one machine joins.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::{
    Api,
    api::{DeleteParams, ObjectMeta, PostParams},
};
use muster_core::{name::MachineName, secret::Secret};

use super::{
    control_plane::ControlPlane,
    error::{JoinError, api_error},
};
use crate::random;

const SIGNATURE_POLL: Duration = Duration::from_millis(500);
const SIGNATURE_POLLS: u32 = 120;

pub(super) struct BootstrapToken {
    id: String,
    secret: Secret,
}

impl BootstrapToken {
    pub fn generate() -> Self {
        // 32 of the 36 characters allowed, so that each is as likely as the others.
        let letters = |bytes: &[u8]| {
            bytes.iter().map(|byte| char::from(b"abcdefghijklmnopqrstuvwxyz234567"[usize::from(byte % 32)])).collect()
        };
        Self { id: letters(&random::bytes::<6>()), secret: Secret::new(letters(&random::bytes::<16>())) }
    }

    pub fn whole(&self) -> Secret {
        Secret::new(format!("{}.{}", self.id, self.secret.expose()))
    }

    fn object_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }
}

impl ControlPlane {
    /// Returns once a node could use the token.
    pub(super) async fn admit(
        &self,
        token: &BootstrapToken,
        machine: &MachineName,
        lifetime: Duration,
    ) -> Result<(), JoinError> {
        let expires = self.now().await?.checked_add(lifetime).unwrap_or(Timestamp::MAX);
        let fields = [
            ("description", format!("made by muster for {machine}")),
            ("token-id", token.id.clone()),
            ("token-secret", token.secret.expose().to_owned()),
            ("expiration", format!("{expires:.0}")),
            ("usage-bootstrap-authentication", "true".to_owned()),
            ("usage-bootstrap-signing", "true".to_owned()),
            ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token".to_owned()),
        ];
        let secret = v1::Secret {
            metadata: ObjectMeta { name: Some(token.object_name()), ..ObjectMeta::default() },
            type_: Some("bootstrap.kubernetes.io/token".to_owned()),
            string_data: Some(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()),
            ..v1::Secret::default()
        };
        self.secrets().create(&PostParams::default(), &secret).await.map_err(api_error("create a bootstrap token"))?;
        for _ in 0..SIGNATURE_POLLS {
            if self.cluster_info().await?.contains_key(&format!("jws-kubeconfig-{}", token.id)) {
                return Ok(());
            }
            tokio::time::sleep(SIGNATURE_POLL).await;
        }
        self.revoke(token).await;
        Err(JoinError::Unsigned)
    }

    /// An API server that does not answer has not said so.
    pub(super) async fn has_lost(&self, token: &BootstrapToken) -> bool {
        let Ok(found) = self.secrets().get_opt(&token.object_name()).await else { return false };
        let Some(fields) = found.and_then(|secret| secret.data) else { return true };
        let expires = fields.get("expiration").and_then(|it| str::from_utf8(&it.0).ok()?.parse::<Timestamp>().ok());
        expires.zip(self.now().await.ok()).is_some_and(|(expires, now)| expires <= now)
    }

    /// A token that cannot be deleted expires.
    pub(super) async fn revoke(&self, token: &BootstrapToken) {
        let _ = self.secrets().delete(&token.object_name(), &DeleteParams::default()).await;
    }

    /// They would expire too, after two hours.
    pub async fn forget_uploaded_certificates(&self) {
        let _ = self.secrets().delete("kubeadm-certs", &DeleteParams::default()).await;
    }

    fn secrets(&self) -> Api<v1::Secret> {
        Api::namespaced(self.client.clone(), "kube-system")
    }
}

/// By their shape, since a log may hold those of earlier tries.
pub(super) fn hide_tokens(text: &str) -> String {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let mut follows_id = false;
    let pieces = text.split_inclusive(|c| !is_letter(c)).map(|piece| {
        let (word, end) = piece.split_at(piece.trim_end_matches(|c| !is_letter(c)).len());
        let is_secret = follows_id && word.len() == 16;
        follows_id = word.len() >= 6 && end == ".";
        [if is_secret { "SECRET" } else { word }, end]
    });
    pieces.flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_hidden_and_other_words_stay() {
        let token = BootstrapToken::generate();
        let shown = hide_tokens(&format!("é token \"{0}\" in kubelet.conf\n{0}", token.whole().expose()));
        assert_eq!(shown, format!("é token \"{0}.SECRET\" in kubelet.conf\n{0}.SECRET", token.id));
    }
}
