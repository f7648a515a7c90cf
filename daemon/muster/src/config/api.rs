//! `[api]`: the API and the dashboard on TCP.

use std::{
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::Arc,
};

use rustls::sign::CertifiedKey;

use super::{Server, declarations::Declarations, identity, problem::Checked, server, table::Shape, value::Value};

const SHAPE: Shape = Shape { kind: "api", example: "[api]", keys: &[&["listen", "tls_cert_file", "tls_key_file"]] };
const USUAL_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8890));

#[derive(Debug, Clone)]
pub struct Api {
    /// On loopback, unless there is an `identity`.
    pub listen: SocketAddr,
    pub identity: Option<Arc<CertifiedKey>>,
}

impl Api {
    pub fn url(&self) -> String {
        format!("http{}://{}/", if self.identity.is_some() { "s" } else { "" }, self.listen)
    }
}

pub fn read(declared: &Declarations, server: &Checked<Server>) -> Checked<Option<Api>> {
    let Some(header) = declared.header(&SHAPE) else { return Ok(None) };
    let table = declared.single(&SHAPE);
    let has_tls = table.get("tls_cert_file").or(table.get("tls_key_file")).is_some();
    let identity = identity::read(&table);
    let (listen, place) = table.placed("listen", |value| listen(value, has_tls))?.unwrap_or((USUAL_ADDRESS, header));
    server::check_port_is_free(place, listen.port(), server.as_ref().ok())?;
    Ok(Some(Api { listen, identity: identity? }))
}

fn listen(value: Value, has_tls: bool) -> Checked<SocketAddr> {
    let text = value.text()?;
    match text.parse::<SocketAddr>().ok().filter(|address| address.port() != 0) {
        None => Err(value.refuse(
            format!("`{text}` is not an address and a port"),
            format!("write \"{USUAL_ADDRESS}\" or the like"),
        )),
        Some(address) if !address.ip().is_loopback() && !has_tls => Err(value.refuse(
            format!("without TLS, tokens would travel to {address} in the clear"),
            "give `tls_cert_file` and `tls_key_file`, or listen on 127.0.0.1 and forward the port by SSH",
        )),
        Some(address) => Ok(address),
    }
}
