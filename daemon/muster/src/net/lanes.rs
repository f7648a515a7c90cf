//! Threads of their own for the protocols whose clients give up within seconds. On the shared threads, each of
//! their packets would queue behind every download that is ready to go on.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

pub static DHCP: LazyLock<Runtime> = LazyLock::new(|| lane("dhcp"));
pub static TFTP: LazyLock<Runtime> = LazyLock::new(|| lane("tftp"));

fn lane(name: &str) -> Runtime {
    let built = Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build();
    built.expect("a daemon that is starting can have one more thread")
}
