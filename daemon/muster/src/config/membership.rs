//! The keys of a machine that make it a node.

use muster_core::{
    cluster::{Marks, Role, Taint},
    name::ClusterName,
};

use super::{
    Cluster, Membership,
    catalog::Catalog,
    problem::{Checked, check_all},
    table::Table,
    value::Value,
};

pub const KEYS: &[&str] = &["cluster", "role", "labels", "taints"];

pub fn read(table: &Table, clusters: &Catalog<ClusterName, Cluster>) -> Checked<Option<Membership>> {
    let cluster = table.optional("cluster", |name| clusters.find(name));
    let role = table.placed("role", |role| role.choice(&[Role::Worker, Role::ControlPlane].map(|it| (it.name(), it))));
    let labels = table.optional("labels", |labels| {
        let entries = labels.entries("labels = { \"example.com/rack\" = \"r1\" }")?;
        check_all(entries.into_iter().map(|label| {
            let key = Value { place: label.key_place, ..label }.parse_text(label.key);
            if label.node.is_table() {
                return Err(label.refuse_key("a dot in a label's key makes a table", "put the key in quotes"));
            }
            Ok((key?, label.parse_text(label.any_text()?)?))
        }))
    });
    let taints = table.optional("taints", |list| list.distinct_list(Value::parse, Taint::identity));
    let (role, marks) = (role?, Marks { labels: labels?.into_iter().flatten().collect(), taints: taints? });
    match (cluster?, role) {
        (Some(cluster), Some((Role::ControlPlane, role))) if !cluster.is_own() => Err(role.refuse(
            format!("muster adds only workers to `{}`, a cluster that it did not make", cluster.name),
            "make this machine a worker, or remove the cluster's `kubeconfig` or `ssh_host` to have a new one made",
        )),
        (Some(cluster), _) => Ok(Some(Membership { cluster, role: role.map_or(Role::Worker, |it| it.0), marks })),
        (None, _) => match KEYS.iter().find_map(|key| table.get(key)) {
            Some(stray) => Err(stray.refuse_key(
                format!("`{}` needs a `cluster`", stray.key),
                format!("name the cluster, or remove `{}`", stray.key),
            )),
            None => Ok(None),
        },
    }
}
