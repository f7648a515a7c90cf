//! Objects of any kind in a cluster or a hub, as JSON. The API server is asked to refuse a field that it does not know.

use hyper::{Method, Request, header::CONTENT_TYPE};
use muster_core::text::printable;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Error, Site};
use crate::{cluster::ControlPlane, error::chain};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

pub const fn kind(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { api_version, name, plural }
}

pub const CONFIG_MAP: Kind = kind("v1", "ConfigMap", "configmaps");
pub const SECRET: Kind = kind("v1", "Secret", "secrets");
pub const NODE: Kind = kind("v1", "Node", "nodes");
/// For an object that is in no namespace, and for a list of all.
pub const ANYWHERE: &str = "";

impl Kind {
    /// `rest` is all but its kind and its metadata.
    pub fn object(self, namespace: &str, name: &str, mut rest: Value) -> (Self, Value) {
        (rest["apiVersion"], rest["kind"]) = (self.api_version.into(), self.name.into());
        rest["metadata"]["name"] = name.into();
        if namespace != ANYWHERE {
            rest["metadata"]["namespace"] = namespace.into();
        }
        (self, rest)
    }

    fn path(self, namespace: &str) -> String {
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        let scope = if namespace == ANYWHERE { String::new() } else { format!("/namespaces/{}", escaped(namespace)) };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

fn escaped(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

pub struct Objects(pub kube::Client);

impl Objects {
    pub(super) async fn of(site: Site<'_>) -> Result<Self, Error> {
        Ok(Self(ControlPlane::connect(site.app, site.cluster).await?.client))
    }

    /// `None` also where its kind is not defined.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        self.send(Method::GET, (kind, name), format!("{}/{}", kind.path(namespace), escaped(name)), None).await
    }

    /// `None` where the kind is not defined. `selector` is one of the two parameters of that name, or empty.
    pub async fn list(&self, kind: Kind, namespace: &str, selector: &str) -> Result<Option<Vec<Value>>, Error> {
        let listed =
            self.send(Method::GET, (kind, "objects"), format!("{}?{selector}", kind.path(namespace)), None).await?;
        Ok(listed.map(|mut list| serde_json::from_value(list["items"].take()).unwrap_or_default()))
    }

    /// False where its kind or its namespace is not there yet.
    pub async fn create(&self, (kind, object): &(Kind, Value)) -> Result<bool, Error> {
        let path = format!("{}?fieldManager=muster&fieldValidation=Strict", kind.path(namespace_of(object)));
        Ok(self.send(Method::POST, (*kind, name_of(object)), path, Some(object)).await?.is_some())
    }

    /// Only the version that was read.
    pub async fn patch(&self, kind: Kind, object: &Value, mut patch: Value) -> Result<(), Error> {
        let (folder, name) = (kind.path(namespace_of(object)), name_of(object));
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        let path = format!("{folder}/{}?fieldManager=muster&fieldValidation=Strict", escaped(name));
        self.send(Method::PATCH, (kind, name), path, Some(&patch)).await.map(drop)
    }

    /// Only that one, and no other that has taken its name.
    pub async fn delete(&self, kind: Kind, object: &Value) -> Result<(), Error> {
        let (folder, name) = (kind.path(namespace_of(object)), name_of(object));
        let options =
            json!({"kind": "DeleteOptions", "apiVersion": "v1", "preconditions": {"uid": object["metadata"]["uid"]}});
        self.send(Method::DELETE, (kind, name), format!("{folder}/{}", escaped(name)), Some(&options)).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        (kind, name): (Kind, &str),
        path: String,
        body: Option<&Value>,
    ) -> Result<Option<Value>, Error> {
        let (action, content_type) = match method {
            Method::GET => ("read the", "application/json"),
            Method::PATCH => ("change the", "application/merge-patch+json"),
            Method::DELETE => ("delete the", "application/json"),
            _ => ("make the", "application/json"),
        };
        let failed =
            |why: &str| Error::Api { action, object: format!("{} {name}", kind.name), why: printable(why, 600) };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let request = request.body(body.map(|it| it.to_string().into_bytes()).unwrap_or_default());
        match self.0.request(request.map_err(|error| failed(&error.to_string()))?).await {
            Ok(answer) => Ok(Some(answer)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            // The API server would quote the value that it refuses.
            Err(kube::Error::Api(status)) if kind == SECRET && matches!(status.code, 400 | 422) => {
                Err(failed(&format!("it is refused with status {}", status.code)))
            }
            Err(kube::Error::Api(status)) => Err(failed(&status.message)),
            Err(error) => Err(failed(&chain(&error))),
        }
    }

    /// One value of a Secret, or of a ConfigMap.
    pub async fn text(&self, kind: Kind, namespace: &str, name: &str, key: &str) -> Result<Option<String>, Error> {
        let object = self.get(kind, namespace, name).await?.unwrap_or_default();
        Ok(object["data"][key].as_str().and_then(|text| match kind {
            SECRET => String::from_utf8(data_encoding::BASE64.decode(text.as_bytes()).ok()?).ok(),
            _ => Some(text.to_owned()),
        }))
    }

    /// What has signed the certificate of the cluster's routes.
    pub async fn ingress_authority(&self) -> Result<Option<String>, Error> {
        self.text(CONFIG_MAP, "openshift-config-managed", "default-ingress-cert", "ca-bundle.crt").await
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace_of(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn condition<'o>(object: &'o Value, kind: &str) -> Option<&'o Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == kind)
}

pub fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind).is_some_and(|condition| condition["status"] == "True")
}

/// Printable, and empty where it has no such condition.
pub fn message(object: &Value, kind: &str) -> String {
    printable(condition(object, kind).map_or("", |condition| text(&condition["message"])), 500)
}
