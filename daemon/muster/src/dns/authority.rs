//! Turns what the directory knows into the sections of a reply.

use hickory_proto::{
    op::{Message, Query, ResponseCode},
    rr::{Name, RData, Record, RecordType},
};

use super::directory::{Directory, Knowledge};

/// Wildcards can lead aliases in a circle that the configuration does not show.
const LONGEST_CHAIN: usize = 8;

/// Fills in `reply` as far as muster knows. Returns the name that only another server can answer for:
/// the question's own, or the one that our aliases lead to.
pub fn answer(directory: &Directory, query: &Query, reply: &mut Message) -> Option<Name> {
    let record = |name: &Name, data| Record::from_rdata(name.clone(), directory.config.dns.ttl, data);
    let is_wanted = |data: &RData| query.query_type == RecordType::ANY || query.query_type == data.record_type();
    let mut name = query.name.clone();
    for _ in 0..=LONGEST_CHAIN {
        let Some(Knowledge { apex, records }) = directory.look_up(&name) else { return Some(name) };
        reply.metadata.authoritative = true;
        if let Some([alias @ RData::CNAME(target)]) = records.as_deref()
            && !is_wanted(alias)
        {
            reply.answers.push(record(&name, alias.clone()));
            name = target.0.clone();
            continue;
        }
        if records.is_none() {
            reply.metadata.response_code = ResponseCode::NXDomain;
        }
        let wanted: Vec<RData> = records.into_iter().flatten().filter(is_wanted).collect();
        if wanted.is_empty() {
            reply.authorities.extend(apex.zip(directory.start_of_authority()).map(|(apex, soa)| record(&apex, soa)));
        }
        for host in wanted.iter().filter_map(host_in) {
            let known = directory.look_up(host).and_then(|known| known.records).unwrap_or_default();
            let addresses = known.into_iter().filter(|data| data.record_type().is_ip_addr());
            if reply.additionals.iter().all(|added| added.name != *host) {
                reply.additionals.extend(addresses.map(|data| record(host, data)));
            }
        }
        reply.answers.extend(wanted.into_iter().map(|data| record(&name, data)));
        return None;
    }
    reply.answers.clear();
    reply.metadata.response_code = ResponseCode::ServFail;
    None
}

/// The name whose address the asker will want next.
fn host_in(data: &RData) -> Option<&Name> {
    match data {
        RData::NS(server) => Some(server),
        RData::SRV(service) => Some(&service.target),
        _ => None,
    }
}
