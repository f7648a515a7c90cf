//! An HTTP client with a connection for each request.

use std::{fmt, io, net::Ipv4Addr, os::fd::AsRawFd};

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{MsgFlags, recv};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest},
    net::{TcpSocket, TcpStream},
};

use crate::{HTTP_PORT, SERVER};

#[derive(Debug)]
pub struct Refused {
    pub status: u16,
    pub body: String,
}

impl Refused {
    /// As the runtime sees it.
    pub fn is_final(&self) -> bool {
        self.status < 500
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "refused with {}: {}", self.status, self.body)
    }
}

impl std::error::Error for Refused {}

pub async fn connect(from: Ipv4Addr) -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((from, 0).into())?;
    Ok(socket.connect((SERVER, HTTP_PORT).into()).await?)
}

/// The stream at the start of the body, and the body's length. `url` may be a path alone.
async fn ask(from: Ipv4Addr, method: &str, url: &str, body: &str) -> Result<(BufReader<TcpStream>, usize)> {
    let mut stream = BufReader::new(connect(from).await?);
    let path = url.trim_start_matches(&format!("http://{SERVER}:{HTTP_PORT}"));
    let request = format!("{method} {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).await?;
    let mut head = String::new();
    while stream.read_line(&mut head).await? > 2 {}
    let status = head.split(' ').nth(1).context("no answer")?.parse()?;
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).context("no length")?.parse()?;
    if status != 200 {
        return Err(Refused { status, body: read_text(stream, length).await? }.into());
    }
    Ok((stream, length))
}

async fn read_text(mut stream: BufReader<TcpStream>, length: usize) -> Result<String> {
    let mut text = vec![0; length];
    stream.read_exact(&mut text).await?;
    Ok(String::from_utf8(text)?)
}

pub async fn text(from: Ipv4Addr, method: &str, url: &str, body: &str) -> Result<String> {
    let (stream, length) = ask(from, method, url, body).await?;
    read_text(stream, length).await
}

/// The kernel counts the bytes and drops them, which leaves the cores to the server. Gives their number.
pub async fn download(from: Ipv4Addr, url: String) -> Result<usize> {
    let (stream, length) = ask(from, "GET", &url, "").await?;
    let (mut left, stream) = (length - stream.buffer().len(), stream.into_inner());
    thread_local!(static NEVER_WRITTEN: std::cell::RefCell<Vec<u8>> = vec![0; 4 << 20].into());
    let discard =
        || NEVER_WRITTEN.with_borrow_mut(|room| io::Result::Ok(recv(stream.as_raw_fd(), room, MsgFlags::MSG_TRUNC)?));
    while left > 0 {
        let dropped = stream.async_io(Interest::READABLE, discard).await?;
        ensure!(dropped > 0, "{url} ends {left} bytes early");
        left -= dropped;
    }
    Ok(length)
}
