//! Learns where reserved VMs went from what Nova says that it has handed out on each host.
//!
//! Nova never says which host won, and an agent sees a VM only once it runs. But between two calls
//! the winner's allocation rises by the VM's size.

use super::pending::{Pending, RESERVATION};
use crate::cluster::{Name, Resources};
use crate::units::{Cores, Timestamp};

/// A candidate, as a caller that keeps its own accounts describes it.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub name: String,
    /// Other names under which its agent may report.
    pub aliases: Vec<String>,
    pub allocated: Option<Resources>,
    pub allocatable: Option<Resources>,
    pub zone: String,
}

#[derive(Clone)]
pub(super) struct Claim {
    pub allocated: Option<Resources>,
    pub allocatable: Option<Resources>,
    pub zone: Name,
}

impl Pending {
    /// A host's position, by any of its names, whole or without its domain.
    pub fn locate(&self, host: &Host) -> Option<usize> {
        let names = || {
            std::iter::once(&host.name)
                .chain(&host.aliases)
                .map(String::as_str)
        };
        let short = names().filter_map(|name| Some(name.split_once('.')?.0));
        (names().chain(short)).find_map(|name| self.snapshot.position(name))
    }

    /// Takes the caller's figures, and returns the ids of the reservations that they show to have landed.
    pub fn settle(&mut self, hosts: &[Host], now: Timestamp) -> Vec<Name> {
        let mut rises = Vec::new();
        for host in hosts {
            let Some(at) = self.locate(host) else {
                continue;
            };
            let name = self.snapshot.outlooks[at].name.clone();
            let claim = Claim {
                allocated: host.allocated,
                allocatable: host.allocatable,
                zone: host.zone.as_str().into(),
            };
            let before = self
                .claims
                .insert(name.clone(), claim)
                .and_then(|old| old.allocated);
            if let Some((before, after)) = before.zip(host.allocated)
                && after.cpu > before.cpu
            {
                rises.push((name, after - before));
            }
        }
        let mut landed = Vec::new();
        // First those that went where they were reserved, so that no other takes their place.
        for anywhere in [false, true] {
            if rises.iter().all(|(_, rise)| rise.cpu <= Cores::ZERO) {
                break;
            }
            let open = self.reservations.values().filter(|held| !held.landed);
            let open: Vec<_> = open
                .map(|held| (held.workload.clone(), held.node.clone()))
                .collect();
            for (workload, reserved) in open {
                let shows = |(node, rise): &&mut (Name, Resources)| {
                    (anywhere || *node == reserved) && workload.requests.fits(*rise)
                };
                if workload.requests.cpu > Cores::ZERO
                    && let Some((node, rise)) = rises.iter_mut().find(shows)
                    && let Some(mut held) = self.cancel(&workload.id)
                {
                    *rise -= workload.requests;
                    // Its image may take a while to arrive.
                    (held.node, held.landed, held.expires) =
                        (node.clone(), true, now + 5 * RESERVATION);
                    self.decisions.land(&workload.id, node, |_| None);
                    self.reserve(held);
                    landed.push(workload.id.clone());
                }
            }
        }
        landed
    }
}
