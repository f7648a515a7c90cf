//! Interfaces and sockets.
