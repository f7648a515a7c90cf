//! What an installed system says of itself before kubeadm runs there.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use muster_core::{
    cluster::{Role, Skew},
    lifecycle::{Seat, SeatId, SshTarget},
};
use x509_parser::pem::Pem;

use super::{addresses, error::JoinError, kubeadm_config::Release};
use crate::{
    app::App,
    config::{Cluster, Machine, Membership},
    ssh::{Finished, Session},
};

const SURVEY: &str = include_str!("../../../../templates/kubeadm-survey.sh");

/// A machine whose turn it is, logged in to.
pub(super) struct Newcomer<'a> {
    pub app: &'a App,
    pub machine: &'a Machine,
    pub membership: &'a Membership,
    pub seat: &'a Seat,
    pub login: SshTarget,
    pub session: Session,
    answer: Finished,
}

/// How it takes part in the cluster.
pub(super) struct Fitness {
    pub release: Release,
    /// Such as `v1.34.2`.
    pub exact_version: String,
    pub address: Ipv4Addr,
    /// The one with that address.
    pub interface: Option<String>,
}

impl<'a> Newcomer<'a> {
    pub async fn survey(
        app: &'a App,
        machine: &'a Machine,
        membership: &'a Membership,
        seat: &'a Seat,
        system: &SshTarget,
    ) -> Result<Self, JoinError> {
        let login = app.present_address(machine, system);
        let session = app.log_in(machine, &login).await?;
        let answer = session.run(SURVEY, &[]).await?;
        Ok(Self { app, machine, membership, seat, login, session, answer })
    }

    pub fn cluster(&self) -> &'a Cluster {
        &self.membership.cluster
    }

    fn said(&self, name: &str) -> Option<&str> {
        self.answer.value(name).filter(|value| !value.is_empty())
    }

    pub fn boot_id(&self) -> &str {
        self.said("boot-id").unwrap_or_default()
    }

    /// The seat for which muster last ran kubeadm there.
    pub fn ran_for(&self) -> Option<SeatId> {
        self.said("seat")?.parse().ok().map(SeatId)
    }

    pub fn has_run_for_this_seat(&self) -> bool {
        self.ran_for() == Some(self.seat.id)
    }

    /// Whether kubeadm has nothing left to do there.
    pub fn is_in(&self) -> Result<bool, JoinError> {
        if self.said("joined").is_none() || self.seat.may_reset(self.ran_for()) {
            return Ok(false);
        }
        // The role decides what is done for etcd before a reinstall.
        let found = if self.said("control-plane").is_some() { Role::ControlPlane } else { Role::Worker };
        if found != self.seat.role {
            return Err(JoinError::OtherRole { name: self.machine.name.clone(), found });
        }
        Ok(true)
    }

    /// `authorities` are in DER.
    pub fn trusts_one_of(&self, authorities: &[Vec<u8>]) -> bool {
        let pem = data_encoding::BASE64.decode(self.said("ca").unwrap_or_default().as_bytes()).unwrap_or_default();
        Pem::iter_from_buffer(&pem).map_while(Result::ok).any(|block| authorities.contains(&block.contents))
    }

    pub fn require_kubeadm(&self) -> Result<Release, JoinError> {
        let release = self.said("kubeadm").and_then(Release::parse).ok_or(JoinError::NoKubeadm)?;
        match self.cluster().version.as_ref().filter(|wanted| Release::parse(wanted) != Some(release)) {
            Some(wanted) => Err(JoinError::WrongVersion { found: release.to_string(), wanted: wanted.clone() }),
            None => Ok(release),
        }
    }

    /// `now` is the time by which its certificates will be judged.
    pub fn fitness(&self, now: Timestamp) -> Result<Fitness, JoinError> {
        let release = self.require_kubeadm()?;
        let its_time = self.said("time").and_then(|time| Timestamp::from_second(time.parse().ok()?).ok());
        if let Some(skew) = its_time.and_then(|its_time| Skew::between(its_time, now)) {
            return Err(JoinError::Clock(skew));
        }
        let pairs = self.said("addresses").unwrap_or_default().split(' ').filter_map(|pair| pair.split_once('='));
        let cards: Vec<(Ipv4Addr, &str)> =
            pairs.filter_map(|(address, card)| Some((address.parse().ok()?, card))).collect();
        let held: Vec<Ipv4Addr> = cards.iter().map(|(address, _)| *address).collect();
        let address = addresses::for_kubelet(self.app, self.machine, self.cluster(), &self.login, &held)?;
        Ok(Fitness {
            release,
            exact_version: self.said("kubeadm").unwrap_or_default().to_owned(),
            address,
            interface: cards.iter().find(|(held, _)| *held == address).map(|(_, card)| (*card).to_owned()),
        })
    }
}
