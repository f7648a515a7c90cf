//! One SSH server for all the machines. It speaks the real protocol, and only pretends to run commands.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use russh::{
    Channel, ChannelId,
    keys::{PrivateKey, ssh_key::private::Ed25519Keypair},
    server::{self, Auth, ChannelOpenHandle, Msg, Session, VerifiedPublicKey},
};
use tokio::{net::TcpSocket, sync::watch};

/// The order that each address has been given; empty until then.
#[derive(Clone, Default)]
pub struct Orders(Arc<Mutex<HashMap<IpAddr, watch::Sender<String>>>>);

impl Orders {
    fn of(&self, address: IpAddr) -> watch::Sender<String> {
        self.0.lock().unwrap().entry(address).or_default().clone()
    }

    pub async fn wait(&self, address: IpAddr) -> Result<String> {
        Ok(self.of(address).subscribe().wait_for(|order| !order.is_empty()).await?.clone())
    }
}

pub fn setting<'a>(order: &'a str, name: &str) -> &'a str {
    order.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default().trim_matches('\'')
}

/// Gives its host key.
pub fn start(orders: Orders) -> Result<String> {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]));
    let public = key.public_key().to_openssh()?;
    let config = Arc::new(server::Config { keys: vec![key], ..server::Config::default() });
    let socket = TcpSocket::new_v4()?;
    socket.bind(([0, 0, 0, 0], 22).into())?;
    let listener = socket.listen(4096)?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(own) = stream.set_nodelay(true).and(stream.local_addr()) else { continue };
            let login = Login { order: orders.of(own.ip()), command: String::new(), input: Vec::new() };
            tokio::spawn(server::run_stream(config.clone(), stream, login));
        }
    });
    Ok(public)
}

struct Login {
    order: watch::Sender<String>,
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
            self.order.send_replace(String::from_utf8_lossy(&self.input).into_owned());
        } else if self.command.contains("/etc/muster/install-id") {
            let answer = format!("install-id={}\nnetbooted=0\n", setting(&self.order.borrow(), "INSTALL_ID"));
            session.data(channel, answer.into_bytes())?;
        }
        session.exit_status_request(channel, 0)?;
        session.close(channel)
    }
}
