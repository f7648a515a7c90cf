//! Firmware's habits, played against a server on loopback.

use muster_core::{
    dhcp::ClientId,
    trail::{Outcome, Step},
};
use tokio::{net::UdpSocket, time::timeout};

use super::*;

const NAME: &str = "snponly.efi";
const DATA: u16 = 3;
const ERROR: u16 = 5;
const OPTION_ACK: u16 = 6;

fn content(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

async fn serve(length: usize) -> SocketAddr {
    serve_with(length, "").await.0
}

/// `more` follows the keys of the network.
async fn serve_with(length: usize, more: &str) -> (SocketAddr, App) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(NAME), content(length)).unwrap();
    let app = App::on_loopback(dir.path(), more).await;
    let endpoint = Endpoint {
        network: "lab".parse().unwrap(),
        interface: "lo".into(),
        address: Ipv4Addr::LOCALHOST,
        subnet: "127.0.0.0/8".parse().unwrap(),
        mtu: 1400,
        index: 1,
        is_loopback: true,
    };
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    let server = Tftp::new(app.clone())
        .serve(socket, &endpoint, max_block(&app.config(), &endpoint), TaskTracker::new())
        .unwrap();
    tokio::spawn(async move {
        server.await;
        drop(dir);
    });
    (address, app)
}

struct Client {
    socket: UdpSocket,
    /// The server's port at first, and then the transfer's.
    peer: SocketAddr,
}

fn request(opcode: u8, words: &[&str]) -> Vec<u8> {
    [&[0, opcode], words.join("\0").as_bytes(), &[0]].concat()
}

impl Client {
    async fn ask(server: SocketAddr, request: &[u8]) -> Self {
        let client = Self { socket: UdpSocket::bind("127.0.0.1:0").await.unwrap(), peer: server };
        client.send(request).await;
        client
    }

    async fn read(server: SocketAddr, words: &[&str]) -> Self {
        Self::ask(server, &request(1, words)).await
    }

    async fn send(&self, packet: &[u8]) {
        self.socket.send_to(packet, self.peer).await.unwrap();
    }

    async fn acknowledge(&self, block: u16) {
        self.send(&[[0, 4], block.to_be_bytes()].concat()).await;
    }

    async fn receive(&mut self) -> (u16, Vec<u8>) {
        let mut buffer = [0; 2048];
        let length;
        (length, self.peer) =
            timeout(Duration::from_secs(30), self.socket.recv_from(&mut buffer)).await.unwrap().unwrap();
        (u16::from_be_bytes([buffer[0], buffer[1]]), buffer[2..length].to_vec())
    }

    async fn options(&mut self) -> String {
        let (opcode, body) = self.receive().await;
        assert_eq!(opcode, OPTION_ACK);
        String::from_utf8(body).unwrap().replace('\0', " ").trim_end().to_owned()
    }

    async fn error_code(&mut self) -> u8 {
        let (opcode, body) = self.receive().await;
        assert_eq!(opcode, ERROR);
        body[1]
    }

    /// Passes over whatever a slow test run makes the server repeat.
    async fn block(&mut self, number: u16) -> Vec<u8> {
        loop {
            let (opcode, body) = self.receive().await;
            assert_ne!(opcode, ERROR);
            if opcode == DATA && body[..2] == number.to_be_bytes() {
                return body[2..].to_vec();
            }
        }
    }

    async fn download(&mut self, block_size: usize, window: u16) -> Vec<u8> {
        let (mut file, mut number) = (Vec::new(), 0_u16);
        loop {
            number = number.wrapping_add(1);
            let block = self.block(number).await;
            file.extend(&block);
            if number % window == 0 || block.len() < block_size {
                self.acknowledge(number).await;
            }
            if block.len() < block_size {
                return file;
            }
        }
    }
}

#[tokio::test]
async fn firmware_can_ask_for_the_size_abort_and_read_from_its_next_port() {
    let server = serve(3000).await;
    let mut probe = Client::read(server, &[NAME, "octet", "tsize", "0"]).await;
    assert_eq!(probe.options().await, "tsize 3000");
    probe.send(b"\0\x05\0\x08\0").await;

    let mut client = Client::read(server, &[NAME, "octet", "blksize", "1024"]).await;
    assert_eq!(client.options().await, "blksize 1024");
    client.acknowledge(0).await;
    assert_eq!(client.download(1024, 1).await, content(3000));
}

#[tokio::test]
async fn options_match_in_any_case_are_capped_and_unknown_ones_are_ignored() {
    let words = [NAME, "OCTET", "BlkSize", "1468", "windowsize", "64", "timeout", "255", "colour", "red"];
    assert_eq!(Client::read(serve(1).await, &words).await.options().await, "blksize 1368 windowsize 8");
}

#[tokio::test]
async fn an_aborted_size_probe_is_no_download() {
    let (server, app) = serve_with(3000, "").await;
    let card = ClientId::Mac("52:54:00:00:00:01".parse().unwrap());
    app.book.sighted(&card, false, Ipv4Addr::LOCALHOST);
    let was_sent =
        || app.witness.trail(&card).iter().any(|it| matches!(it.step, Step::Fetch { outcome: Outcome::Sent, .. }));
    let mut probe = Client::read(server, &[NAME, "octet", "tsize", "0"]).await;
    probe.options().await;
    probe.send(b"\0\x05\0\0\0").await;
    assert!(!was_sent());
    Client::read(server, &[NAME, "octet"]).await.download(512, 1).await;
    assert!(was_sent());
}

#[tokio::test]
async fn a_networks_block_size_caps_what_is_granted_and_never_raises_it() {
    let (server, _) = serve_with(1, "tftp_block_size = 1024\n").await;
    for (asked, granted) in [("1468", "blksize 1024"), ("600", "blksize 600")] {
        assert_eq!(Client::read(server, &[NAME, "octet", "blksize", asked]).await.options().await, granted);
    }
}

#[tokio::test]
async fn a_block_size_of_512_refuses_the_option_and_keeps_the_others() {
    let (server, _) = serve_with(3000, "tftp_block_size = 512\n").await;
    let mut client = Client::read(server, &[NAME, "octet", "blksize", "1468", "tsize", "0"]).await;
    assert_eq!(client.options().await, "tsize 3000");
    client.acknowledge(0).await;
    assert_eq!(client.block(1).await, content(512));
}

#[tokio::test]
async fn an_ack_inside_a_window_resumes_at_the_next_block() {
    let mut client = Client::read(serve(5000).await, &[NAME, "octet", "windowsize", "4"]).await;
    assert_eq!(client.options().await, "windowsize 4");
    client.acknowledge(0).await;
    client.block(4).await;
    client.acknowledge(2).await;
    assert_eq!(client.block(3).await, content(1536)[1024..]);
    client.block(6).await;
}

#[tokio::test]
async fn block_numbers_wrap_to_zero_and_an_exact_multiple_ends_with_an_empty_block() {
    let length = 8 * 66_000;
    let mut client = Client::read(serve(length).await, &[NAME, "octet", "blksize", "8", "windowsize", "8"]).await;
    client.options().await;
    client.acknowledge(0).await;
    assert!(client.download(8, 8).await == content(length));
}

#[tokio::test]
async fn leading_slashes_of_either_kind_name_the_same_file() {
    let server = serve(600).await;
    for name in [NAME, "/snponly.efi", "//snponly.efi", "\\snponly.efi"] {
        assert_eq!(Client::read(server, &[name, "octet"]).await.download(512, 1).await, content(600));
    }
}

#[tokio::test]
async fn probes_and_paths_are_not_found_and_writing_is_refused() {
    let server = serve(1).await;
    let probes = ["revocations.efi", "revocations_sku.efi", "revocations_sbat.efi", "shim_certificate_0.efi"];
    for name in probes.into_iter().chain(["autoexec.ipxe", "/etc/passwd", "../snponly.efi", "index.json", "êUSB", ""])
    {
        assert_eq!(Client::read(server, &[name, "octet"]).await.error_code().await, 1, "{name}");
    }
    assert_eq!(Client::ask(server, &request(2, &[NAME, "octet"])).await.error_code().await, 2);
}

#[tokio::test]
async fn a_repeated_request_or_ack_leaves_one_stream_on_one_port() {
    let server = serve(1500).await;
    let mut client = Client::read(server, &[NAME, "octet"]).await;
    client.send(&request(1, &[NAME, "octet"])).await;
    client.block(1).await;
    let port = client.peer;
    for number in [1, 2] {
        client.acknowledge(number).await;
        client.acknowledge(number).await;
        client.block(number + 1).await;
        assert_eq!(client.peer, port);
    }
}

#[tokio::test]
async fn malformed_packets_do_not_stop_the_server() {
    let server = serve(1).await;
    for junk in [&b""[..], b"\0", b"\0\x01name", b"\0\x01\xff\0octet\0", b"\0\x09\0\0"] {
        Client::ask(server, junk).await;
    }
    assert_eq!(Client::read(server, &[NAME, "octet"]).await.download(512, 1).await, content(1));
}
