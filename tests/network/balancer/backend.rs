//! Servers to stand behind the balancer, and a client of theirs.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use anyhow::Result;
use muster_lab::Namespace;
use socket2::SockRef;

use crate::site::PATIENCE;

/// Says its name, repeats what it hears, and says "bye" when the client has finished. Dropping it closes only the port.
pub struct Echo(TcpListener);

impl Echo {
    pub fn start(on: &Namespace, port: u16, name: &'static str) -> Result<Self> {
        let socket = on.run(|| Ok(TcpListener::bind(("0.0.0.0", port))?))?;
        let accepting = socket.try_clone()?;
        thread::spawn(move || {
            while let Ok((stream, _)) = accepting.accept() {
                thread::spawn(move || -> io::Result<()> {
                    writeln!(&stream, "{name}")?;
                    io::copy(&mut &stream, &mut &stream)?;
                    writeln!(&stream, "bye")
                });
            }
        });
        Ok(Self(socket))
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        let _ = SockRef::from(&self.0).shutdown(Shutdown::Both);
    }
}

pub struct Call {
    pub stream: BufReader<TcpStream>,
    /// Empty if the balancer hung up.
    pub backend: String,
}

impl Call {
    pub fn new(from: &Namespace, to: &str) -> Result<Self> {
        let stream = from.run(|| Ok(TcpStream::connect(to)?))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut call = Self { stream: BufReader::new(stream), backend: String::new() };
        call.backend = call.hear()?;
        Ok(call)
    }

    pub fn hear(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line)?;
        Ok(line.trim_end().to_owned())
    }

    pub fn is_alive(&mut self) -> bool {
        self.stream.get_ref().write_all(b"hello\n").is_ok() && self.hear().is_ok_and(|line| line == "hello")
    }
}

/// Who answers each of `count` calls in a row, in the order of their names.
pub fn answerers(from: &Namespace, to: &str, count: usize) -> Result<String> {
    let mut names = (0..count).map(|_| Ok(Call::new(from, to)?.backend)).collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names.join(" "))
}
