//! Running a command for a bounded time, and keeping the end of what it prints.

use std::{
    fs::File,
    io::{self, Read},
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{io::AsyncReadExt, net::unix::pipe};

const TAIL_BYTES: usize = 32 << 10;
/// The most that Linux lets a pipe hold by default.
const PIPE_BYTES: u64 = 1 << 20;

pub(super) struct Ended {
    /// `None` if its time ran out.
    pub status: Option<ExitStatus>,
    /// Standard output and error as they came.
    pub tail: String,
}

/// Kills a process group when dropped, so that no compiler outlives its build, however that ends.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

pub(super) async fn run(command: Command, timeout: Duration) -> io::Result<Ended> {
    let (reader, writer) = io::pipe()?;
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut command = tokio::process::Command::from(command);
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0).spawn()?;
    let group = child.id().map(|id| Group(Pid::from_raw(id.cast_signed())));

    let (mut tail, mut chunk) = (Tail::default(), vec![0; 8 << 10]);
    let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
    // The end of the output is no sign of anything: a helper that it left running may hold the pipe.
    let status = loop {
        tokio::select! {
            status = child.wait() => break Some(status?),
            () = &mut deadline => break None,
            Ok(count @ 1..) = reader.read(&mut chunk) => tail.push(&chunk[..count]),
        }
    };
    drop(group);
    // Ends with "would block", after what was left in the pipe.
    let mut rest = Vec::new();
    let _ = File::from(reader.into_nonblocking_fd()?).take(PIPE_BYTES).read_to_end(&mut rest);
    tail.push(&rest);
    Ok(Ended { status, tail: tail.into_text() })
}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Tail {
    fn push(&mut self, more: &[u8]) {
        self.bytes.extend_from_slice(more);
        let excess = self.bytes.len().saturating_sub(TAIL_BYTES);
        self.bytes.drain(..excess);
        self.is_cut |= excess > 0;
    }

    /// Only whole lines: half a URL would not be known for one, and would keep its password.
    fn into_text(self) -> String {
        let text = String::from_utf8_lossy(&self.bytes).replace('\r', "\n");
        if self.is_cut { text.split_once('\n').unwrap_or_default().1.to_owned() } else { text }
    }
}
