//! A bound on the requests that wait to be opened.
//!
//! async-tftp takes every request off its socket at once, and keeps it in memory until its turn. So when it has not
//! caught up for a while, the kernel is told to drop what arrives, until it has.

use std::{
    future::poll_fn,
    io,
    net::UdpSocket,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, Instant},
};

use nix::libc::BPF_RET;
use socket2::{SockFilter, SockRef};

const LONGEST_BACKLOG: Duration = Duration::from_millis(200);

pub(super) struct Gate {
    socket: UdpSocket,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    behind_since: Option<Instant>,
    is_opening: bool,
    /// Since the server was last polled.
    has_opened: bool,
    is_shut: bool,
}

impl Gate {
    /// `keeper` is not the server's own runtime, whose thread a flood may never let go.
    pub fn before(socket: &UdpSocket, keeper: &tokio::runtime::Handle) -> io::Result<Arc<Self>> {
        let gate = Arc::new(Self { socket: socket.try_clone()?, state: Mutex::default() });
        keeper.spawn(keep(Arc::downgrade(&gate)));
        Ok(gate)
    }

    /// Round each opening of a request.
    pub async fn opening<T>(&self, open: impl Future<Output = T>) -> T {
        self.state().is_opening = true;
        let opened = open.await;
        let mut state = self.state();
        (state.is_opening, state.has_opened) = (false, true);
        opened
    }

    /// Round the server. It has caught up when a turn of its own goes by without an opening.
    pub async fn serving<T>(&self, server: impl Future<Output = T>) -> T {
        let mut server = pin!(server);
        let turn = poll_fn(|context| {
            self.state().behind_since.get_or_insert_with(Instant::now);
            let progress = server.as_mut().poll(context);
            let mut state = self.state();
            if std::mem::take(&mut state.has_opened) {
                context.waker().wake_by_ref();
            } else if !state.is_opening {
                state.behind_since = None;
                state.is_shut = state.is_shut && SockRef::from(&self.socket).detach_filter().is_err();
            }
            progress
        });
        turn.await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn keep(gate: Weak<Gate>) {
    loop {
        tokio::time::sleep(LONGEST_BACKLOG).await;
        let Some(gate) = gate.upgrade() else { return };
        let mut state = gate.state();
        if !state.is_shut && state.behind_since.is_some_and(|since| since.elapsed() >= LONGEST_BACKLOG) {
            let drop_all = [SockFilter::new(BPF_RET as u16, 0, 0, 0)];
            state.is_shut = SockRef::from(&gate.socket).attach_filter(&drop_all).is_ok();
            drop(state);
            tracing::info!(topic = "", "TFTP requests are being dropped: they come faster than they are answered");
        }
    }
}
