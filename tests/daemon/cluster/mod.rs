//! Joining a real API server, and making one. A control plane is slow to start, so each serves several checks.

mod computer;
mod full;
mod localhost;
mod new_site;
mod ordinary;
mod rebuild;
mod site;
mod three;
