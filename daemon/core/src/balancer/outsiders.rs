//! Members that may pass every probe, and yet answer for another cluster.

use std::collections::HashSet;

use crate::{
    lifecycle::{Seat, Standing},
    name::{ClusterName, MachineName},
};

/// After a rebuild the old nodes run on until each is reinstalled. They keep the VIPs only until the new cluster has
/// its first member. A machine with no seat is never left out: the database may have been lost.
pub fn outsiders<'a>(cluster: &ClusterName, seats: &[(&'a MachineName, &Seat)]) -> HashSet<&'a MachineName> {
    let is_inside = |seat: &Seat| seat.cluster == *cluster && (seat.is_held() || seat.standing == Standing::Draining);
    let has_begun = seats.iter().any(|(_, seat)| is_inside(seat));
    seats.iter().filter(|(_, seat)| has_begun && !is_inside(seat)).map(|(name, _)| *name).collect()
}
