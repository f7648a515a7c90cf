//! The manifests that a cluster is to have, from where they lie to their objects.

use std::{fs::File, io::Read, path::Path};

use ipnet::Ipv4Net;
use muster_core::digest::Sha256;
use serde_json::Value;

use super::flannel;
use crate::{
    config::{Cluster, Cni, Config, Source, yaml_documents},
    error::chain,
    images::{ImageStore, sha256_of},
};

const LARGEST: u64 = 32 << 20;

pub(super) struct Manifest {
    pub source: Source,
    sha256: Option<Sha256>,
    is_cni: bool,
    pub pod_subnet: Ipv4Net,
}

pub(super) struct Objects {
    pub list: Vec<Value>,
    pub digest: Sha256,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the manifest {manifest}: {cause}")]
pub struct BadManifest {
    manifest: String,
    cause: String,
}

/// In order, the network plugin's first.
pub(super) fn of(cluster: &Cluster) -> Vec<Manifest> {
    let blueprint = &cluster.blueprint;
    let manifest = |source, sha256, is_cni| Manifest { source, sha256, is_cni, pod_subnet: blueprint.pod_subnet };
    let cni = match &blueprint.cni {
        Cni::Flannel if cluster.is_own() => {
            flannel::URL.parse().ok().map(|url| manifest(Source::Url(url), flannel::SHA256.parse().ok(), true))
        }
        Cni::Flannel | Cni::None => None,
        Cni::Manifest(source) => Some(manifest(source.clone(), None, true)),
    };
    cni.into_iter().chain(blueprint.manifests.iter().map(|source| manifest(source.clone(), None, false))).collect()
}

/// The objects of all of them, in order.
pub async fn load_manifests(cluster: &Cluster, store: &ImageStore) -> Result<Vec<Value>, BadManifest> {
    let mut objects = Vec::new();
    for manifest in of(cluster) {
        objects.extend(manifest.load(store, true).await?.list);
    }
    Ok(objects)
}

/// Downloads nothing.
pub fn check_local_manifests(config: &Config) -> Result<(), BadManifest> {
    let mut all = config.clusters.values().flat_map(|cluster| of(cluster));
    all.try_for_each(|manifest| match &manifest.source {
        Source::Path(path) => manifest.read(path).map(drop),
        Source::Url(_) => Ok(()),
    })
}

impl Manifest {
    /// A URL is downloaded once, and again only with `renews`.
    pub async fn load(&self, store: &ImageStore, renews: bool) -> Result<Objects, BadManifest> {
        let stored = match &self.source {
            Source::Path(path) => Ok(path.clone()),
            url if renews => store.renew(url, self.sha256).await.map(|file| file.path),
            url => store.fetch(url, self.sha256).await.map(|file| file.path),
        };
        let mend =
            if self.sha256.is_some() { "; without the internet, give a copy of it as the cluster's `cni`" } else { "" };
        let path = stored.map_err(|error| self.bad(chain(&error) + mend))?;
        tokio::task::block_in_place(|| self.read(&path))
    }

    fn read(&self, path: &Path) -> Result<Objects, BadManifest> {
        let mut bytes = Vec::new();
        // Opening a pipe would wait for ever.
        let found = path.metadata().map_err(|error| self.bad(error.to_string()))?;
        if !found.is_file() || found.len() > LARGEST {
            return Err(self.bad("it is not a regular file of at most 32 MiB; list each file of a folder".to_owned()));
        }
        let read = File::open(path).and_then(|file| file.take(LARGEST).read_to_end(&mut bytes));
        read.map_err(|error| self.bad(error.to_string()))?;
        let mut list = objects_in(&bytes).map_err(|cause| self.bad(cause))?;
        if self.is_cni {
            list.iter_mut().for_each(|object| flannel::fit(object, self.pod_subnet));
        }
        let text: String = list.iter().map(Value::to_string).collect();
        Ok(Objects { digest: sha256_of(text.as_bytes()), list })
    }

    fn bad(&self, cause: String) -> BadManifest {
        BadManifest { manifest: self.source.to_string(), cause }
    }
}

pub(super) fn objects_in(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let documents = yaml_documents(bytes).map_err(|why| format!("it is not valid YAML: {why}"))?;
    let unlist = |document: Value| match (document["kind"].as_str(), document["items"].as_array()) {
        (Some(kind), Some(items)) if kind.ends_with("List") => items.clone(),
        _ => vec![document],
    };
    let objects: Vec<Value> = documents.into_iter().flat_map(unlist).collect();
    for (number, object) in (1..).zip(&objects) {
        let is_missing = |path: &&str| !object.pointer(path).is_some_and(Value::is_string);
        if let Some(path) = ["/apiVersion", "/kind", "/metadata/name"].into_iter().find(is_missing) {
            let key = path[1..].replace('/', ".");
            return Err(format!(
                "its object {number} has no `{key}`; give plain Kubernetes objects, as `kubectl apply -f` takes"
            ));
        }
    }
    if objects.is_empty() { Err("it holds no object".to_owned()) } else { Ok(objects) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_and_lists_are_read_as_kubectl_reads_them() {
        let text = "# a comment\n---\n---\n{apiVersion: v1, kind: A, metadata: {name: a}, mode: 0644, port: '80'}\n---\n\
                    kind: List\nitems: [{apiVersion: v1, kind: B, metadata: {name: b}}]\n";
        let objects = objects_in(text.as_bytes()).unwrap();
        assert_eq!(Vec::from_iter(objects.iter().map(|it| &it["kind"])), ["A", "B"]);
        assert_eq!((&objects[0]["mode"], &objects[0]["port"]), (&420.into(), &"80".into()));

        for (text, cause) in [("<html>", "no `apiVersion`"), ("# none", "no object"), ("a: [", "not valid YAML")] {
            assert!(objects_in(text.as_bytes()).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn the_default_is_pinned() {
        assert!(flannel::URL.parse::<url::Url>().is_ok() && flannel::SHA256.parse::<Sha256>().is_ok());
    }
}
