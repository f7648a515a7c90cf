//! OpenShift, with a real API server. The tests play the installer, the hub's controllers, the operators and kubelet.

mod agent;
mod api;
mod hub;
mod made_already;
mod node;
mod provisioner;
mod refusals;
mod site;
mod user_provisioned;
