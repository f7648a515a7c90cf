//! Fills the lab's cache ahead of the demo or the tests.

fn main() -> anyhow::Result<()> {
    muster_lab::catch_interrupts()?;
    muster_lab::artefacts::prepare()
}
