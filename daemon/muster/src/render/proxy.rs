//! What goes through a profile's proxy.

use muster_core::name::Domain;
use url::Url;

use super::Urls;
use crate::config::Profile;

pub(super) fn proxy(profile: &Profile) -> Option<&str> {
    profile.system.proxy.as_ref().map(|url| url.as_str().trim_end_matches('/'))
}

/// The machine itself, muster and the lab's domain, then the profile's.
pub(super) fn no_proxy(profile: &Profile, urls: &Urls, domain: Option<&Domain>) -> Vec<String> {
    let near = ["localhost", "127.0.0.1", urls.host()].map(str::to_owned);
    let domain = domain.map(|domain| format!(".{domain}"));
    near.into_iter().chain(domain).chain(profile.system.no_proxy.iter().cloned()).collect()
}

/// For installers that know no exceptions, but take a proxy for each repository.
pub(super) fn proxy_for<'a>(profile: &'a Profile, urls: &Urls, domain: Option<&Domain>, url: &str) -> Option<&'a str> {
    let exemptions = no_proxy(profile, urls, domain);
    let is_near = Url::parse(url).is_ok_and(|url| is_exempt(url.host_str().unwrap_or_default(), &exemptions));
    proxy(profile).filter(|_| !is_near)
}

/// As curl reads `no_proxy`.
fn is_exempt(host: &str, exemptions: &[String]) -> bool {
    exemptions.iter().any(|exemption| {
        let name = exemption.trim_start_matches(['*', '.']).to_ascii_lowercase();
        let subnet = exemption.parse::<ipnet::IpNet>().ok().zip(host.parse::<std::net::IpAddr>().ok());
        name.is_empty()
            || host == name
            || host.ends_with(&format!(".{name}"))
            || subnet.is_some_and(|(subnet, address)| subnet.contains(&address))
    })
}
