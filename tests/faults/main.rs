//! The real daemon under a room of simulated machines, while things go wrong.

mod crashes;
mod floods;
mod rig;
mod storage;
mod wire;
