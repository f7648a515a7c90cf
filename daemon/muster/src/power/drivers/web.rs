//! HTTP as every driver needs it: bounded in time and size, direct, and with typed faults.

use std::{error::Error, iter::successors, time::Duration};

use reqwest::{Client, RequestBuilder, StatusCode, header::HeaderMap, redirect::Policy};
use serde::de::DeserializeOwned;

use super::{Fault, tls};
use crate::config::Trust;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Some BMCs take half a minute over one request.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(45);
const LARGEST_BODY: usize = 16 << 20;
const MOST_REDIRECTS: usize = 3;

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub fn client(trust: &Trust) -> Result<Client, Fault> {
    // Tokens travel in headers that reqwest would pass on to another host.
    let within_origin = Policy::custom(|attempt| match attempt.previous() {
        earlier @ [first, ..] if earlier.len() <= MOST_REDIRECTS && first.origin() == attempt.url().origin() => {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    Client::builder()
        .tls_backend_preconfigured(tls::config(trust))
        .no_proxy()
        .redirect(within_origin)
        // Some BMCs choke on a connection that is kept, and some on headers in lower case.
        .pool_max_idle_per_host(0)
        .http1_title_case_headers()
        .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(ANSWER_TIMEOUT)
        .build()
        .map_err(|error| Fault::misconfigured(format!("cannot set up HTTP: {}", root_cause(&error))))
}

/// Any status is an answer.
pub async fn send(request: RequestBuilder) -> Result<Answer, Fault> {
    let mut response = request.send().await.map_err(fault)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(fault)? {
        if body.len() + chunk.len() > LARGEST_BODY {
            return Err(Fault::failed(format!("its answer is longer than {} MiB", LARGEST_BODY >> 20)));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Fault::failed(format!("its answer is not understood: {error}")))
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The usual meaning of a status that is no success. `detail` is what the body says.
    pub fn fault(&self, detail: &str) -> Fault {
        let said = format!("it answers {}{}{}", self.status, if detail.is_empty() { "" } else { ": " }, detail);
        match self.status {
            StatusCode::UNAUTHORIZED => Fault::login_refused("it refuses the user name or password"),
            StatusCode::FORBIDDEN => Fault::misconfigured(format!("{said}; give the account the right to do this")),
            StatusCode::NOT_FOUND => Fault::not_found(said),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Fault::busy(said),
            status if status.is_redirection() => {
                let place = self.header("location").unwrap_or("nowhere");
                Fault::misconfigured(format!("it redirects to {place}; if that is right, put it in the address"))
            }
            _ => Fault::failed(said),
        }
    }
}

fn fault(error: reqwest::Error) -> Fault {
    let host = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    match tls::cause(&error) {
        Some(cause) => match tls::distrust(cause) {
            Some(distrust) => Fault::untrusted(format!("{host}: {distrust}")),
            None => Fault::misconfigured(format!(
                "no TLS with {host}: {cause}; it needs TLS 1.2 with ECDHE and a key of 2048 bits, or later"
            )),
        },
        None if error.is_builder() => Fault::misconfigured(format!("cannot make a request: {}", root_cause(&error))),
        None if error.is_timeout() => Fault::unreachable(format!("{host} does not answer")),
        None => Fault::unreachable(format!("cannot reach {host}: {}", root_cause(&error))),
    }
}

fn root_cause<'e>(error: &'e (dyn Error + 'static)) -> &'e dyn Error {
    successors(Some(error), |cause| (*cause).source()).last().unwrap_or(error)
}
