//! Files of YAML or JSON documents, read as Kubernetes reads them.

use serde_json::Value as Json;

use super::encoding;

/// Empty documents are left out. `Err` is the parser's complaint, without the lines that it would quote.
pub fn yaml_documents(bytes: &[u8]) -> Result<Vec<Json>, String> {
    let decoded = encoding::decode(bytes);
    if decoded.first_invalid.is_some() {
        return Err("it is not UTF-8 text".to_owned());
    }
    // The resource definitions of an operator can take megabytes.
    let budget = serde_saphyr::budget! { max_nodes: 1_000_000, max_events: 3_000_000, max_depth: 100 };
    // `defaultMode: 0644` is octal there.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, budget: budget };
    let documents: Vec<Json> = serde_saphyr::from_str_multiple_with_options(&decoded.text, options)
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().replace("error: ", ""))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}
