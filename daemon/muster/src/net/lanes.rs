//! Threads of their own for the protocols whose clients give up within seconds. On the shared threads, each of
//! their packets would queue behind every download that is ready to go on.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// One thread can send the ACKs of a commit while the other decides.
pub static DHCP: LazyLock<Runtime> = LazyLock::new(|| lane("dhcp", 2));
pub static TFTP: LazyLock<Runtime> = LazyLock::new(|| lane("tftp", 1));

fn lane(name: &str, threads: usize) -> Runtime {
    let built = Builder::new_multi_thread().worker_threads(threads).thread_name(name).enable_all().build();
    built.expect("a daemon that is starting can have more threads")
}
