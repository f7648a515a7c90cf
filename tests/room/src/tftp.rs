//! A TFTP client that asks for blocks of 1468 bytes in windows of 4, and takes what it is granted.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Result, bail, ensure};
use tokio::{net::UdpSocket, time::timeout};

use crate::SERVER;

const RETRY_AFTER: Duration = Duration::from_secs(2);
const MOST_RETRIES: u32 = 5;

/// Gives the file's length.
pub async fn download(from: Ipv4Addr, name: String) -> Result<usize> {
    let socket = UdpSocket::bind((from, 0)).await?;
    let mut last_sent = format!("\0\x01{name}\0octet\0blksize\x001468\0windowsize\x004\0").into_bytes();
    let (mut server, mut transfer) = ((SERVER, 69).into(), None);
    let (mut block_bytes, mut window, mut blocks, mut unacknowledged, mut length) = (512, 1, 0_u16, 0, 0);
    let (mut packet, mut retries) = ([0; 1500], 0);
    socket.send_to(&last_sent, server).await?;
    loop {
        let Ok(received) = timeout(RETRY_AFTER, socket.recv_from(&mut packet)).await else {
            retries += 1;
            ensure!(retries <= MOST_RETRIES, "TFTP does not answer");
            socket.send_to(&last_sent, server).await?;
            continue;
        };
        let (received, sender) = received?;
        // A repeated request may have begun a second transfer.
        if *transfer.get_or_insert(sender) != sender {
            continue;
        }
        server = sender;
        let mut is_last = false;
        match &packet[..received] {
            [0, 6, options @ ..] if blocks == 0 => {
                let words = Vec::from_iter(str::from_utf8(options)?.split('\0'));
                let granted =
                    |name| words.chunks_exact(2).find(|pair| pair[0] == name).and_then(|pair| pair[1].parse().ok());
                (block_bytes, window) =
                    (granted("blksize").unwrap_or(block_bytes), granted("windowsize").unwrap_or(window));
            }
            [0, 3, high, low, data @ ..] if u16::from_be_bytes([*high, *low]) == blocks.wrapping_add(1) => {
                (blocks, length, is_last) = (blocks.wrapping_add(1), length + data.len(), data.len() < block_bytes);
                unacknowledged += 1;
                if unacknowledged < window && !is_last {
                    continue;
                }
            }
            // Its acknowledgement was lost.
            [0, 3, high, low, ..] if u16::from_be_bytes([*high, *low]) == blocks && unacknowledged == 0 => {}
            [0, 5, _, _, message @ ..] => bail!("TFTP refuses: {}", message.escape_ascii()),
            _ => continue,
        }
        (last_sent, unacknowledged, retries) = ([[0, 4], blocks.to_be_bytes()].concat(), 0, 0);
        socket.send_to(&last_sent, server).await?;
        if is_last {
            return Ok(length);
        }
    }
}
