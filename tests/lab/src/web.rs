//! A small web server that can misbehave as real mirrors do.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::Result;

#[derive(Debug, Clone, Copy, Default)]
pub struct Manners {
    /// Closes each connection after so many bytes of a body.
    pub cuts_after: Option<usize>,
    /// Stops after so many bytes of a body, until the manners change.
    pub stalls_after: Option<usize>,
    pub ignores_range: bool,
    pub ignores_if_range: bool,
    pub omits_etag: bool,
    pub omits_length: bool,
}

#[derive(Default)]
struct Site {
    files: HashMap<String, Vec<u8>>,
    redirects: HashMap<String, String>,
    manners: Manners,
    requests: Vec<String>,
}

/// It also answers as a proxy does, from its own files. It runs until the process ends.
#[derive(Clone)]
pub struct WebServer {
    address: SocketAddr,
    site: Arc<(Mutex<Site>, Condvar)>,
}

impl WebServer {
    /// On a free port of `host`, in the calling thread's namespace.
    pub fn start(host: &str) -> Result<Self> {
        let listener = TcpListener::bind((host, 0))?;
        let server = Self { address: listener.local_addr()?, site: Arc::default() };
        let shared = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                thread::spawn(move || server.answer(stream));
            }
        });
        Ok(server)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    /// Returns the file's URL.
    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) -> String {
        self.site().files.insert(path.to_owned(), bytes.as_ref().to_vec());
        self.url(path)
    }

    pub fn redirect(&self, path: &str, location: &str) {
        self.site().redirects.insert(path.to_owned(), location.to_owned());
    }

    pub fn behave(&self, manners: Manners) {
        self.site().manners = manners;
        self.site.1.notify_all();
    }

    /// The heads of the requests since the last call, in lower case.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.site().requests)
    }

    fn site(&self) -> MutexGuard<'_, Site> {
        self.site.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let lines: Vec<_> =
            BufReader::new(&stream).lines().map_while(io::Result::ok).take_while(|line| !line.is_empty()).collect();
        let head = lines.join("\n").to_lowercase();
        let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
        let target = lines.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
        let path = target.trim_start_matches("http://").split_once('/').unwrap_or_default().1;
        let (file, manners) = {
            let mut site = self.site();
            site.requests.push(head.clone());
            (site.files.get(path).cloned(), site.manners)
        };
        if let Some(location) = self.site().redirects.get(path) {
            return write!(stream, "HTTP/1.0 302 Found\r\nLocation: {location}\r\n\r\n");
        }
        let Some(file) = file else { return stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n") };
        let mut hasher = DefaultHasher::new();
        file.hash(&mut hasher);
        let etag = format!("\"{:x}\"", hasher.finish());
        let is_same = manners.ignores_if_range || header("if-range: ").is_none_or(|held| held == etag);
        let start = header("range: bytes=").and_then(|range| range.strip_suffix('-')?.parse::<usize>().ok());
        let (mut answer, body) = match start.filter(|_| is_same && !manners.ignores_range) {
            None => ("200 OK".to_owned(), &file[..]),
            Some(start) if start >= file.len() => ("416 Range Not Satisfiable".to_owned(), &[][..]),
            Some(start) => {
                let range = format!("bytes {start}-{}/{}", file.len() - 1, file.len());
                (format!("206 Partial Content\r\nContent-Range: {range}"), &file[start..])
            }
        };
        if !manners.omits_length {
            answer += &format!("\r\nContent-Length: {}", body.len());
        }
        if !manners.omits_etag {
            answer += &format!("\r\nETag: {etag}");
        }
        write!(stream, "HTTP/1.0 {answer}\r\n\r\n")?;
        let (first, rest) = body.split_at(manners.cuts_after.or(manners.stalls_after).unwrap_or(0).min(body.len()));
        stream.write_all(first)?;
        if manners.cuts_after.is_some() {
            return Ok(());
        }
        if manners.stalls_after.is_some() && !rest.is_empty() {
            drop(self.site.1.wait_while(self.site(), |site| site.manners.stalls_after.is_some()));
        }
        stream.write_all(rest)
    }
}
