//! A session with vSphere's SOAP service: calls, properties and tasks.

use std::time::Duration;

use muster_core::power::FaultKind;
use percent_encoding::percent_decode_str;
use reqwest::{Client, header};
use tokio::time::{Instant, sleep};
use url::Url;

use super::element::{Element, branch, leaf};
use crate::{
    config::BmcLogin,
    power::drivers::{Fault, web},
};

/// The oldest that knows all that is used here. Later servers speak it too.
const VERSION: &str = "urn:vim25/6.7";
const POLL: Duration = Duration::from_millis(300);
const LONGEST_TASK: Duration = Duration::from_secs(600);

pub struct Session {
    client: Client,
    url: Url,
    cookie: Option<header::HeaderValue>,
    /// Refers to the server's managers.
    services: Element,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: String,
    id: String,
}

#[derive(Clone)]
pub struct Object {
    pub reference: Reference,
    /// Its children are named by their paths.
    properties: Element,
}

impl From<&Element> for Reference {
    fn from(element: &Element) -> Self {
        Self { kind: element.kind.clone(), id: element.text.clone() }
    }
}

impl Reference {
    pub fn element(&self, name: &str) -> Element {
        Element { kind: self.kind.clone(), ..leaf(name, &self.id) }
    }
}

impl Object {
    pub fn get(&self, path: &str) -> &Element {
        self.properties.child(path)
    }

    pub fn is(&self, path: &str) -> bool {
        self.get(path).text == "true"
    }

    pub fn references(&self, path: &str) -> Vec<Reference> {
        self.get(path).children.iter().map(Reference::from).collect()
    }

    pub fn name(&self) -> String {
        unescaped(&self.get("name").text)
    }
}

/// vSphere keeps three characters of a name in percent notation.
pub fn escaped(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2f").replace('\\', "%5c")
}

pub fn unescaped(name: &str) -> String {
    percent_decode_str(name).decode_utf8_lossy().into_owned()
}

impl Session {
    pub async fn open(client: &Client, url: &Url, login: &BmcLogin) -> Result<Self, Fault> {
        let mut session = Self { client: client.clone(), url: url.clone(), cookie: None, services: Element::default() };
        session.url.set_path("/sdk");
        let instance = Reference { kind: "ServiceInstance".into(), id: "ServiceInstance".into() };
        session.services = session.call(&instance, "RetrieveServiceContent", []).await?;
        let credentials = [leaf("userName", &login.username), leaf("password", login.password.expose())];
        let (answer, _) = session.exchange(&session.service("sessionManager"), "Login", credentials).await?;
        let cookies = answer.headers.get_all(header::SET_COOKIE);
        let mut cookies = cookies.iter().filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
        let cookie = cookies.find(|cookie| cookie.starts_with("vmware_soap_session=")).and_then(|it| it.parse().ok());
        let mut cookie: header::HeaderValue = cookie.ok_or_else(|| Fault::failed("its login gives no session"))?;
        cookie.set_sensitive(true);
        session.cookie = Some(cookie);
        Ok(session)
    }

    /// If this fails, the server ends the session once it has been idle.
    pub async fn close(self) {
        let _ = self.call(&self.service("sessionManager"), "Logout", []).await;
    }

    pub fn service(&self, name: &str) -> Reference {
        self.services.child(name).into()
    }

    pub fn is_lone_host(&self) -> bool {
        self.services.child("about").child("apiType").text == "HostAgent"
    }

    /// Returns the method's value.
    pub async fn call(
        &self,
        object: &Reference,
        method: &str,
        arguments: impl IntoIterator<Item = Element>,
    ) -> Result<Element, Fault> {
        let (_, response) = self.exchange(object, method, arguments).await?;
        Ok(response.children.into_iter().next().unwrap_or_default())
    }

    /// Calls a method that starts a task, and returns that task's result.
    pub async fn run(
        &self,
        object: &Reference,
        method: &str,
        arguments: impl IntoIterator<Item = Element>,
    ) -> Result<Element, Fault> {
        let task = Reference::from(&self.call(object, method, arguments).await?);
        let deadline = Instant::now() + LONGEST_TASK;
        loop {
            let task = self.read(&task, &["info"]).await?;
            let (info, error) = (task.get("info"), task.get("info").child("error"));
            match &*info.child("state").text {
                "success" => return Ok(info.child("result").clone()),
                "error" => return Err(refusal(error.child("fault"), &error.child("localizedMessage").text)),
                _ if Instant::now() >= deadline => return Err(Fault::failed(format!("its {method} has not ended"))),
                _ => sleep(POLL).await,
            }
        }
    }

    pub async fn read(&self, object: &Reference, paths: &[&str]) -> Result<Object, Fault> {
        let found = self.retrieve(&object.kind, paths, vec![branch("objectSet", [object.element("obj")])]).await?;
        found.into_iter().next().ok_or_else(|| Fault::not_found(format!("vSphere shows no {}", object.id)))
    }

    /// `kind` is one that they all belong to.
    pub async fn read_all(&self, kind: &str, objects: &[Reference], paths: &[&str]) -> Result<Vec<Object>, Fault> {
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        self.retrieve(kind, paths, objects.iter().map(|it| branch("objectSet", [it.element("obj")])).collect()).await
    }

    /// At any depth. The view that this makes ends with the session.
    pub async fn within(&self, container: &Reference, kind: &str, paths: &[&str]) -> Result<Vec<Object>, Fault> {
        let wanted = [container.element("container"), leaf("type", kind), leaf("recursive", true)];
        let view = Reference::from(&self.call(&self.service("viewManager"), "CreateContainerView", wanted).await?);
        let members = branch("selectSet", [leaf("type", "ContainerView"), leaf("path", "view"), leaf("skip", false)]);
        let start = branch("objectSet", [view.element("obj"), leaf("skip", true), members.of_class("TraversalSpec")]);
        self.retrieve(kind, paths, vec![start]).await
    }

    async fn retrieve(&self, kind: &str, paths: &[&str], starts: Vec<Element>) -> Result<Vec<Object>, Fault> {
        let wanted =
            branch("propSet", [leaf("type", kind)].into_iter().chain(paths.iter().map(|it| leaf("pathSet", it))));
        let filter = branch("specSet", [wanted].into_iter().chain(starts));
        // Unlike its successor, this method does not answer in pages.
        let (_, response) = self.exchange(&self.service("propertyCollector"), "RetrieveProperties", [filter]).await?;
        response.children.iter().map(object).collect()
    }

    async fn exchange(
        &self,
        object: &Reference,
        method: &str,
        arguments: impl IntoIterator<Item = Element>,
    ) -> Result<(web::Answer, Element), Fault> {
        let call = branch(method, [object.element("_this")].into_iter().chain(arguments));
        let envelope = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\
             <soapenv:Envelope xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\" \
             xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\" xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">\
             <soapenv:Body>{}</soapenv:Body></soapenv:Envelope>",
            // Servers that pick the call out of its envelope look for the namespace on the call itself.
            call.to_string().replacen('>', " xmlns=\"urn:vim25\">", 1)
        );
        let mut request = self.client.post(self.url.clone()).header("SOAPAction", VERSION);
        if let Some(cookie) = &self.cookie {
            request = request.header(header::COOKIE, cookie);
        }
        let answer = web::send(request.header(header::CONTENT_TYPE, "text/xml; charset=utf-8").body(envelope)).await?;
        let response = response(&answer)?;
        Ok((answer, response))
    }
}

fn response(answer: &web::Answer) -> Result<Element, Fault> {
    let content = Element::parse(&answer.text()).map(|envelope| {
        envelope.children.into_iter().find(|part| part.name == "Body").and_then(|body| body.children.into_iter().next())
    });
    match content {
        Ok(Some(fault)) if fault.name == "Fault" => {
            let detail = fault.child("detail");
            Err(refusal(detail.children.first().unwrap_or(detail), &fault.child("faultstring").text))
        }
        _ if !answer.status.is_success() => Err(answer.fault("")),
        Ok(Some(response)) => Ok(response),
        Ok(None) => Err(Fault::misconfigured("it does not answer as vSphere does; check the address")),
        Err(error) => Err(Fault::failed(format!("its answer is not understood: {error}"))),
    }
}

fn object(content: &Element) -> Result<Object, Fault> {
    // A session that has ended is answered with properties that are missing.
    let mut reasons = content.all("missingSet").map(|missing| missing.child("fault").child("fault"));
    if let Some(ended) = reasons.find(|reason| reason.class == "NotAuthenticated") {
        return Err(refusal(ended, ""));
    }
    let property = |set: &Element| Element { name: set.child("name").text.clone(), ..set.child("val").clone() };
    let properties = branch("", content.all("propSet").map(property));
    Ok(Object { reference: content.child("obj").into(), properties })
}

fn refusal(fault: &Element, message: &str) -> Fault {
    let class = if fault.class.is_empty() { fault.name.trim_end_matches("Fault") } else { &fault.class };
    let (kind, mend) = match class {
        "InvalidLogin" => return Fault::login_refused("it refuses the user name or password"),
        "NoPermission" => {
            let privilege = &fault.child("privilegeId").text;
            return Fault::misconfigured(format!("the account lacks the privilege {privilege}"));
        }
        "NotAuthenticated" => return Fault::unreachable("vSphere has ended the session"),
        "TaskInProgress" | "ConcurrentAccess" | "DuplicateName" => (FaultKind::Busy, ""),
        "ManagedObjectNotFound" => (FaultKind::NotFound, ""),
        "HostNotConnected" | "HostCommunication" | "HostNotReachable" => (FaultKind::Unreachable, ""),
        "ToolsUnavailable" => (FaultKind::Unsupported, "; a shutdown needs open-vm-tools in the guest"),
        "RestrictedVersion" => (FaultKind::Misconfigured, "; the free licence allows no changes by API"),
        _ => (FaultKind::Failed, ""),
    };
    Fault::new(kind, format!("vSphere says: {} ({class}){mend}", message.trim()))
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;

    use super::*;

    fn kind_of_fault(status: StatusCode, body: &str) -> FaultKind {
        response(&web::Answer { status, headers: Default::default(), body: body.into() }).unwrap_err().kind
    }

    #[test]
    fn what_is_not_a_result_gets_its_kind() {
        let untyped = "<Envelope><Body><Fault><detail><InvalidLoginFault/></detail></Fault></Body></Envelope>";
        assert_eq!(kind_of_fault(StatusCode::INTERNAL_SERVER_ERROR, untyped), FaultKind::LoginRefused);
        assert_eq!(kind_of_fault(StatusCode::SERVICE_UNAVAILABLE, "no healthy upstream"), FaultKind::Busy);
        assert_eq!(kind_of_fault(StatusCode::OK, "<html><body>Hello</body></html>"), FaultKind::Misconfigured);
    }

    #[test]
    fn an_ended_session_is_not_taken_for_an_empty_object() {
        let content = r#"<r><missingSet><fault><fault xsi:type="NotAuthenticated"/></fault></missingSet></r>"#;
        assert!(object(&Element::parse(content).unwrap()).is_err());
    }
}
