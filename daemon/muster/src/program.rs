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
const ANSWER_BYTES: usize = 4 << 20;
/// The most that Linux lets a pipe hold by default.
const PIPE_BYTES: u64 = 1 << 20;

pub struct Ended {
    /// `None` if its time ran out.
    pub status: Option<ExitStatus>,
    /// Standard output and error as they came, or the latter alone.
    pub tail: String,
    /// The start of standard output, where that is kept apart.
    pub answer: String,
}

/// Kills a process group when dropped, so that nothing outlives the command, however that ends.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

pub async fn run(command: Command, timeout: Duration) -> io::Result<Ended> {
    supervise(command, Stdio::null(), timeout, false).await
}

/// As [`run`], for a command whose standard output is to be parsed.
pub async fn ask(command: Command, timeout: Duration) -> io::Result<Ended> {
    ask_about(command, Stdio::null(), timeout).await
}

/// As [`ask`], with `input` on its standard input.
pub async fn ask_about(command: Command, input: Stdio, timeout: Duration) -> io::Result<Ended> {
    supervise(command, input, timeout, true).await
}

async fn supervise(command: Command, input: Stdio, timeout: Duration, is_asked: bool) -> io::Result<Ended> {
    let ((mut reader, writer), (mut answer_reader, answer_writer)) = (open_pipe()?, open_pipe()?);
    let output = if is_asked { answer_writer } else { writer.try_clone()? };
    let mut command = tokio::process::Command::from(command);
    let mut child = command.stdin(input).stdout(output).stderr(writer).process_group(0).spawn()?;
    let group = child.id().map(|id| Group(Pid::from_raw(id.cast_signed())));

    let (mut tail, mut answer) = (Tail::default(), Vec::new());
    let (mut chunk, mut answer_chunk) = (vec![0; 8 << 10], vec![0; 8 << 10]);
    let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
    // The end of the output is no sign of anything: a helper that it left running may hold the pipe.
    let status = loop {
        tokio::select! {
            status = child.wait() => break Some(status?),
            () = &mut deadline => break None,
            Ok(count @ 1..) = reader.read(&mut chunk) => tail.push(&chunk[..count]),
            Ok(count @ 1..) = answer_reader.read(&mut answer_chunk) => {
                answer.extend_from_slice(&answer_chunk[..count]);
                answer.truncate(ANSWER_BYTES);
            }
        }
    };
    drop(group);
    tail.push(&what_is_left(reader)?);
    answer.extend(what_is_left(answer_reader)?);
    Ok(Ended { status, tail: tail.into_text(), answer: String::from_utf8_lossy(&answer).into_owned() })
}

fn open_pipe() -> io::Result<(pipe::Receiver, io::PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer))
}

fn what_is_left(reader: pipe::Receiver) -> io::Result<Vec<u8>> {
    let mut rest = Vec::new();
    // Ends with "would block".
    let _ = File::from(reader.into_nonblocking_fd()?).take(PIPE_BYTES).read_to_end(&mut rest);
    Ok(rest)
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
