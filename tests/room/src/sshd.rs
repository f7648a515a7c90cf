//! One SSH server for all the machines. It speaks the real protocol, and only pretends to run commands.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use russh::{
    Channel, ChannelId,
    keys::{PrivateKey, ssh_key::private::Ed25519Keypair},
    server::{self, Auth, ChannelOpenHandle, Msg, Session, VerifiedPublicKey},
};
use tokio::{net::TcpSocket, sync::watch};

#[derive(Default)]
pub struct Computer {
    /// The last one that it was given.
    pub order: String,
    pub is_netbooted: bool,
    /// On its disk.
    pub install_id: Option<String>,
    pub writes: u32,
}

#[derive(Clone)]
pub struct Computers {
    by_address: Arc<Mutex<HashMap<Ipv4Addr, watch::Sender<Computer>>>>,
    host_key: Arc<str>,
}

impl Computers {
    pub fn start() -> Result<Self> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]));
        let computers = Self { by_address: Arc::default(), host_key: key.public_key().to_openssh()?.into() };
        let config = Arc::new(server::Config { keys: vec![key], ..server::Config::default() });
        let socket = TcpSocket::new_v4()?;
        socket.bind(([0, 0, 0, 0], 22).into())?;
        let (listener, served) = (socket.listen(4096)?, computers.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Ok(SocketAddr::V4(own)) = stream.set_nodelay(true).and(stream.local_addr()) else { continue };
                let login = Login { computer: served.at(*own.ip()), command: String::new(), input: Vec::new() };
                tokio::spawn(server::run_stream(config.clone(), stream, login));
            }
        });
        Ok(computers)
    }

    pub fn host_key(&self) -> &str {
        &self.host_key
    }

    pub fn at(&self, address: Ipv4Addr) -> watch::Sender<Computer> {
        self.by_address.lock().unwrap().entry(address).or_default().clone()
    }
}

pub fn setting<'a>(order: &'a str, name: &str) -> &'a str {
    order.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default().trim_matches('\'')
}

struct Login {
    computer: watch::Sender<Computer>,
    command: String,
    input: Vec<u8>,
}

impl server::Handler for Login {
    type Error = russh::Error;

    async fn auth_publickey(&mut self, _: &str, _: VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(
        &mut self,
        channel: ChannelId,
        command: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        self.command = String::from_utf8_lossy(command).into_owned();
        session.channel_success(channel)
    }

    async fn data(&mut self, _: ChannelId, data: &[u8], _: &mut Session) -> Result<(), Self::Error> {
        self.input.extend(data);
        Ok(())
    }

    async fn channel_eof(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Self::Error> {
        if self.command.contains("/run/muster/order") {
            self.computer.send_modify(|it| it.order = String::from_utf8_lossy(&self.input).into_owned());
        } else if self.command.contains("/etc/muster/install-id") {
            let computer = self.computer.borrow();
            let id = computer.install_id.as_deref().filter(|_| !computer.is_netbooted).unwrap_or_default();
            let answer = format!("install-id={id}\nnetbooted={}\n", u8::from(computer.is_netbooted));
            session.data(channel, answer.into_bytes())?;
        }
        session.exit_status_request(channel, 0)?;
        session.close(channel)
    }
}
