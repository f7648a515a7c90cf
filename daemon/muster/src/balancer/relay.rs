//! Carrying one connection's bytes both ways. Silence ends none: a watch may be idle for hours.

use std::{io, time::Duration};

use futures_util::future::{Either, select};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
};

const CHUNK_BYTES: usize = 32 << 10;
/// The three together find within 45 s that the other end has vanished.
pub(super) const KEEPALIVE_AFTER: Duration = Duration::from_secs(15);
pub(super) const KEEPALIVE_EVERY: Duration = Duration::from_secs(10);
pub(super) const KEEPALIVE_TRIES: u32 = 3;
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(KEEPALIVE_AFTER).with_interval(KEEPALIVE_EVERY).with_retries(KEEPALIVE_TRIES);
/// Keepalive rests while bytes are unacknowledged. Clients get no such limit, since it also ends one that pauses reading.
const BACKEND_PATIENCE: Duration = Duration::from_secs(45);

/// Ends when both sides have closed, or one has failed.
pub(super) async fn relay(client: &mut TcpStream, backend: &mut TcpStream) -> io::Result<()> {
    for stream in [&*client, &*backend] {
        stream.set_nodelay(true)?;
        SockRef::from(stream).set_tcp_keepalive(&KEEPALIVE)?;
    }
    SockRef::from(&*backend).set_tcp_user_timeout(Some(BACKEND_PATIENCE))?;
    let ((from_client, to_client), (from_backend, to_backend)) = (client.split(), backend.split());
    let (up, down) = (std::pin::pin!(pump(from_client, to_backend)), std::pin::pin!(pump(from_backend, to_client)));
    let (Either::Left((ended, rest)) | Either::Right((ended, rest))) = select(up, down).await;
    let ended = ended?;
    tokio::select! {
        // Nothing reads that side any more, so nothing else would notice that it has vanished.
        _ = ended.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
        result = rest => result.map(drop),
    }
}

/// Gives `from` back once it has no more, or `to` takes no more. What `to` has sent until then is still to be read.
async fn pump<'a>(from: ReadHalf<'a>, mut to: WriteHalf<'a>) -> io::Result<ReadHalf<'a>> {
    loop {
        // The buffer comes after the wait, so that an idle connection has none.
        from.readable().await?;
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        match from.try_read_buf(&mut chunk) {
            Ok(1..) if to.write_all(&chunk).await.is_ok() => {}
            Ok(_) => break,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    let _ = to.shutdown().await;
    Ok(from)
}

/// Makes its close a reset, so that the other end does not take what it got for the whole.
pub(super) fn cut(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}
