//! The answers of other servers, for as long as they allow.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use hickory_proto::{
    op::{Message, ResponseCode},
    rr::RData,
};

use super::forwarder::Question;

const ENTRIES: usize = 2048;
const LARGEST_ENTRY: usize = 2048;
const LONGEST_SECONDS: u32 = 3600;
/// A missing name is often one that somebody is about to add.
const LONGEST_NEGATIVE_SECONDS: u32 = 60;

#[derive(Default)]
pub struct Cache(HashMap<Question, Entry>);

struct Entry {
    /// Encoded, so that its size is known.
    packet: Box<[u8]>,
    stored: Instant,
    expires: Instant,
}

impl Cache {
    pub fn get(&self, question: &Question, now: Instant) -> Option<Message> {
        let entry = self.0.get(question).filter(|entry| now < entry.expires)?;
        let age = now.duration_since(entry.stored).as_secs().try_into().ok()?;
        let mut answer = Message::from_vec(&entry.packet).ok()?;
        for record in answer.answers.iter_mut().chain(&mut answer.authorities).chain(&mut answer.additionals) {
            record.decrement_ttl(age);
        }
        Some(answer)
    }

    pub fn put(&mut self, question: &Question, answer: &Message, now: Instant) {
        let packet = answer.to_vec().ok().filter(|packet| packet.len() <= LARGEST_ENTRY);
        let (Some(packet), Some(seconds @ 1..)) = (packet, lifetime(answer)) else { return };
        if self.0.len() >= ENTRIES {
            // Half at a time, so that a full cache is not searched for every answer.
            let mut ends: Vec<Instant> = self.0.values().map(|entry| entry.expires).collect();
            let (_, &mut median, _) = ends.select_nth_unstable(ENTRIES / 2);
            self.0.retain(|_, entry| entry.expires > median);
        }
        let expires = now + Duration::from_secs(seconds.into());
        self.0.insert(question.clone(), Entry { packet: packet.into(), stored: now, expires });
    }
}

/// In seconds. RFC 2308: a negative answer lasts as its SOA says, and is not kept without one.
fn lifetime(answer: &Message) -> Option<u32> {
    let negative = answer.authorities.iter().find_map(|record| match &record.data {
        RData::SOA(soa) => Some(soa.minimum.min(LONGEST_NEGATIVE_SECONDS)),
        _ => None,
    });
    let is_positive = answer.response_code == ResponseCode::NoError && !answer.answers.is_empty();
    let longest = negative.or(is_positive.then_some(LONGEST_SECONDS))?;
    Some(answer.all_sections().map(|record| record.ttl).fold(longest, u32::min))
}

#[cfg(test)]
mod tests {
    use hickory_proto::{
        op::{OpCode, Query},
        rr::{
            Name, Record, RecordType,
            rdata::{A, SOA},
        },
    };

    use super::*;

    fn question(number: usize) -> Question {
        let query = Query::query(format!("n{number}.example.").parse().unwrap(), RecordType::A);
        Question { query, dnssec_ok: false, checking_disabled: false }
    }

    fn answer(ttl: u32) -> Message {
        let mut answer = Message::response(0, OpCode::Query);
        answer.add_answer(Record::from_rdata(Name::root(), ttl, RData::A(A::new(192, 0, 2, 1))));
        answer
    }

    #[test]
    fn an_answer_ages_and_ends() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        cache.put(&question(0), &answer(30), now);
        let ttl_after = |seconds| Some(cache.get(&question(0), now + Duration::from_secs(seconds))?.answers[0].ttl);
        assert_eq!([0, 29, 30].map(ttl_after), [Some(30), Some(1), None]);
    }

    #[test]
    fn a_missing_name_is_kept_briefly_and_only_with_an_soa() {
        let mut missing = Message::error_msg(0, OpCode::Query, ResponseCode::NXDomain);
        assert_eq!(lifetime(&missing), None);
        let soa = SOA::new(Name::root(), Name::root(), 1, 1, 1, 1, 900);
        missing.add_authority(Record::from_rdata(Name::root(), 900, RData::SOA(soa)));
        assert_eq!(lifetime(&missing), Some(LONGEST_NEGATIVE_SECONDS));
    }

    #[test]
    fn a_full_cache_makes_room() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        for number in 0..3 * ENTRIES {
            cache.put(&question(number), &answer(30), now);
            assert!(cache.0.len() <= ENTRIES && cache.get(&question(number), now).is_some());
        }
    }
}
