//! What the APIs of Ironic and Keystone have in common.

use reqwest::{RequestBuilder, header::CONTENT_TYPE};
use serde_json::Value as Json;
use url::Url;

use crate::power::drivers::web::Answer;

/// `root` may end with the version or not. Each part stays one segment, whatever it holds.
pub fn below(root: &Url, version: &str, parts: &[&str]) -> Url {
    let mut url = root.clone();
    let path = root.path().trim_end_matches('/');
    url.set_path(&format!("{}/{version}", path.strip_suffix(&format!("/{version}")).unwrap_or(path)));
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.extend(parts);
    }
    url
}

pub fn with_json(request: RequestBuilder, body: &Json) -> RequestBuilder {
    request.header(CONTENT_TYPE, "application/json").body(body.to_string())
}

/// The sentence in an error's body, if it has one. Ironic puts its JSON in a string inside JSON.
pub fn complaint(answer: &Answer) -> String {
    let body: Json = answer.json().unwrap_or_default();
    let inner: Json = body["error_message"].as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let sentence = inner["faultstring"].as_str().or(body["error"]["message"].as_str());
    // An error that came by RPC has its traceback after it.
    sentence.and_then(|text| text.lines().next()).unwrap_or_default().trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_its_version_once_and_a_name_stays_a_name() {
        for root in ["/baremetal", "/baremetal/", "/baremetal/v1", "/baremetal/v1/"] {
            let url = below(&format!("https://cloud.example{root}").parse().unwrap(), "v1", &["nodes", "a/b?c"]);
            assert_eq!(url.as_str(), "https://cloud.example/baremetal/v1/nodes/a%2Fb%3Fc");
        }
    }
}
