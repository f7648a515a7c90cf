//! A private lab of namespaces and virtual machines.
