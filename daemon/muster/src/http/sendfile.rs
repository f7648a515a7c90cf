//! Sending a stored file without copying it.
//!
//! hyper knows only bytes. So a body gives it placeholders of the right lengths, and notes in the connection's
//! [`Outbox`] what each stands for. The connection's [`Wire`] tells a placeholder by its address, and has the kernel
//! send that part of the file. For this hyper must not merge buffers, which `writev(true)` ensures.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, IoSlice, IoSliceMut},
    num::NonZeroU64,
    ops::Range,
    os::unix::fs::FileExt,
    pin::Pin,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{Stream, stream};
use rustix::{
    fs::{Advice, fadvise, sendfile},
    io::{ReadWriteFlags, preadv2},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::TcpStream,
};

use crate::boot_files::Download;

const PART_BYTES: usize = 2 << 20;

/// Never read, so it takes no memory.
static PLACEHOLDER: LazyLock<&[u8]> = LazyLock::new(|| vec![0; PART_BYTES].leak());

struct Source {
    file: File,
    /// It advances as the kernel takes the bytes.
    download: Mutex<Option<Download>>,
}

struct Part {
    source: Arc<Source>,
    unsent: Range<u64>,
}

/// In the order of their placeholders.
#[derive(Clone, Default)]
pub(super) struct Outbox(Arc<Mutex<VecDeque<Part>>>);

impl Outbox {
    fn parts(&self) -> MutexGuard<'_, VecDeque<Part>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a body on this connection, which must hand on each one whole. The file must never change.
    pub fn placeholders(
        self,
        file: File,
        range: Range<u64>,
        download: Option<Download>,
    ) -> impl Stream<Item = io::Result<Bytes>> + Send {
        let source = Arc::new(Source { file, download: Mutex::new(download) });
        stream::try_unfold((self, source, range), async |(outbox, source, rest)| {
            if rest.is_empty() {
                return Ok(None);
            }
            let length = (rest.end - rest.start).min(PART_BYTES as u64);
            let part = rest.start..rest.start + length;
            bring_into_memory(&source, part.clone()).await?;
            outbox.parts().push_back(Part { source: source.clone(), unsent: part.clone() });
            Ok(Some((Bytes::from_static(&PLACEHOLDER[..length as usize]), (outbox, source, part.end..rest.end))))
        })
    }
}

/// Or `sendfile` would wait for the disk, and with it every connection on its thread.
async fn bring_into_memory(source: &Arc<Source>, part: Range<u64>) -> io::Result<()> {
    let last = part.end - 1;
    if preadv2(&source.file, &mut [IoSliceMut::new(&mut [0])], last, ReadWriteFlags::NOWAIT) == Ok(1) {
        return Ok(());
    }
    let source = source.clone();
    let read = move || {
        let _ = fadvise(&source.file, part.start, NonZeroU64::new(part.end - part.start), Advice::WillNeed);
        source.file.read_exact_at(&mut [0], last)
    };
    tokio::task::spawn_blocking(read).await?
}

pub(super) struct Wire<'a> {
    pub stream: &'a mut TcpStream,
    pub outbox: Outbox,
}

fn is_placeholder(bytes: &[u8]) -> bool {
    PLACEHOLDER.as_ptr_range().contains(&bytes.as_ptr())
}

impl Wire<'_> {
    fn poll_send_part(&self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let mut parts = self.outbox.parts();
        let Part { source, unsent } = parts.front_mut().ok_or(io::ErrorKind::InvalidInput)?;
        let sent = loop {
            ready!(self.stream.poll_write_ready(context))?;
            let length = (unsent.end - unsent.start) as usize;
            let send = || Ok(sendfile(&*self.stream, &source.file, Some(&mut unsent.start), length)?);
            match self.stream.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => break sent?,
            }
        };
        source.download.lock().unwrap_or_else(PoisonError::into_inner).iter_mut().for_each(|it| it.advance(sent));
        if unsent.is_empty() {
            parts.pop_front();
        }
        Poll::Ready(Ok(sent))
    }
}

impl AsyncWrite for Wire<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let real = &buffers[..buffers.iter().position(|it| is_placeholder(it)).unwrap_or(buffers.len())];
        if real.len() < buffers.len() && real.iter().all(|it| it.is_empty()) {
            return self.poll_send_part(context);
        }
        Pin::new(&mut *self.stream).poll_write_vectored(context, real)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for Wire<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_read(context, buffer)
    }
}
