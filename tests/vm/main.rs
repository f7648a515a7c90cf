//! Stories of real firmware, kernels and kubeadm, in virtual machines.

mod full;
mod main_job;
mod package;
mod story;
mod used_disk;
