//! What is kept for declared machines when undeclared clients take all that they may.

use std::net::{Ipv4Addr, SocketAddrV4};

use muster_core::dhcp::Services;
use tempfile::TempDir;

use super::*;
use crate::app::App;

const MACHINE: [u8; 6] = [2, 0, 0, 0, 0, 1];
const STRANGER: [u8; 6] = [2, 0, 0, 0, 0, 2];

async fn open() -> (App, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    (App::on_loopback(dir.path(), "[machine.one]\nmac = '02:00:00:00:00:01'\n").await, dir)
}

fn is_heard(dhcp: &Dhcp, mac: [u8; 6]) -> bool {
    let mut discover = vec![0; 236];
    discover[..3].copy_from_slice(&[1, 1, 6]);
    discover[28..34].copy_from_slice(&mac);
    discover.extend([99, 130, 83, 99, 53, 1, 1, 255]);
    let arrival = Arrival {
        interface: "lo",
        address: Ipv4Addr::LOCALHOST,
        services: Services::ALL,
        sender: SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 68),
        on_proxy_port: false,
        can_probe: false,
        mtu: 1500,
        unicast: false,
    };
    dhcp.answer(&Request::parse(&discover).unwrap(), arrival, Weak::new()).is_some()
}

#[tokio::test]
async fn behind_a_slow_disk_strangers_are_dropped_first() {
    let (app, _dir) = open().await;
    for (waiting, heard) in [(1023, [true, true]), (1024, [false, true]), (2047, [false, true]), (2048, [false, false])]
    {
        let _places = app.dhcp.waiting.try_reserve_many(waiting).unwrap();
        assert_eq!([STRANGER, MACHINE].map(|mac| is_heard(&app.dhcp, mac)), heard, "with {waiting} waiting");
    }
}

#[tokio::test]
async fn strangers_leave_errands_for_machines() {
    let (app, _dir) = open().await;
    let errands = Arc::new(());
    for (is_for_machine, under_way) in [(false, 4096), (true, 5120)] {
        for _ in 0..10_000 {
            let errand = errands.clone();
            app.dhcp.outlet.spawn(is_for_machine, async move {
                std::future::pending::<()>().await;
                drop(errand);
            });
        }
        assert_eq!(Arc::strong_count(&errands) - 1, under_way);
    }
}
