//! Asking a mirror whose credentials are for its tree alone.

use reqwest::{Method, Response, header::HeaderMap};
use url::Url;

use super::{ImageError, ImageStore, source, tree};

impl ImageStore {
    /// `None` where the mirror redirects to a folder, or to a place of its own outside `tree`.
    pub(super) async fn ask_mirror(
        &self,
        tree: &Url,
        method: Method,
        url: Url,
        headers: HeaderMap,
    ) -> Result<Option<Response>, ImageError> {
        source::follow(self.client(tree).await?, method, &url, headers, |target| redirected(tree, target)).await
    }
}

/// What to ask for in place of `target`. Another server, such as a mirror's CDN, gets no credentials.
fn redirected(tree: &Url, target: Url) -> Option<Url> {
    if target.path().ends_with('/') {
        return None;
    }
    if target.origin() != tree.origin() {
        return source::with_login_of(tree, target);
    }
    let below = target.path().strip_prefix(tree.path().trim_end_matches('/'))?.strip_prefix('/')?;
    let decoded = below.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "\\");
    if !tree::stays_inside(&decoded) || tree::is_folder(&decoded) {
        return None;
    }
    let mut url = tree.clone();
    url.set_path(target.path());
    url.set_query(target.query().or(tree.query()));
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_takes_the_credentials_only_below_the_tree() {
        let tree: Url = "http://u:p@h/t/?key".parse().unwrap();
        let follow = |location| redirected(&tree, tree.join(location).unwrap()).map(String::from);
        assert_eq!(follow("http://h/t/a%20b").unwrap(), "http://u:p@h/t/a%20b?key");
        assert_eq!(follow("//u:p@cdn/a?signed").unwrap(), "http://cdn/a?signed");
        assert_eq!(follow("http://h:81/t/a").unwrap(), "http://h:81/t/a");
        for location in ["/outside", "/t", "/t2/a", "a/", "a%2F", "../a", "%2e%2e/a", "a%2F..%2F..%2Fb", "//cdn/a/"] {
            assert_eq!(follow(location), None, "{location}");
        }
    }
}
