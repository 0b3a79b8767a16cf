//! Which nodes there are, which workloads are on them, and the models that they share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::accounts::Accounts;
use super::learn::{Classes, Forecasters};
use super::node::{NodeState, Resident, Split};
use super::owners::Owners;
use super::settings::Settings;
use crate::cluster::{Invalid, Kind, Name, Node, Workload};
use crate::forecast::STEP;
use crate::units::{Joules, Timestamp};

/// Four times what Kubernetes allows.
pub const MAX_NODES: usize = 20_000;
/// A node that no orchestrator lists is forgotten after this long without a sample.
const SILENCE: Duration = Duration::from_hours(24);
/// The longest that an ended workload waits for its node's last word on it.
const LINGER: Duration = Duration::from_mins(15);

pub(super) struct Fleet {
    pub settings: Arc<Settings>,
    pub nodes: BTreeMap<Name, NodeState>,
    /// For each id that an orchestrator has bound: its node, and the id that samples use.
    pub bound: HashMap<Name, (Name, Name)>,
    /// The host on which each VM was last seen to start.
    pub hosts: HashMap<Name, Name>,
    pub owners: Owners,
    pub classes: Classes,
    pub forecasters: Forecasters,
    pub accounts: Accounts,
    pub timeline: VecDeque<(Timestamp, Split)>,
    /// Those that `Pending` has yet to hear of.
    pub moves: Vec<Move>,
    /// How many moves there have been.
    pub moved: u64,
}

/// A workload coming to a node or leaving it.
pub(super) struct Move {
    pub number: u64,
    pub node: Name,
    pub workload: Arc<Workload>,
    pub way: Way,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// It has just been placed, and the node's load does not hold it yet.
    Placed,
    /// It was found running.
    Found,
    Left,
    /// Its description is being replaced, and the load stays.
    Withdrawn,
}

impl Way {
    pub fn arrives(self) -> bool {
        matches!(self, Self::Placed | Self::Found)
    }
}

impl Fleet {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            nodes: BTreeMap::new(),
            bound: HashMap::default(),
            hosts: HashMap::default(),
            owners: Owners::default(),
            classes: Classes::default(),
            forecasters: Forecasters::default(),
            accounts: Accounts::default(),
            timeline: VecDeque::new(),
            moves: Vec::new(),
            moved: 0,
        }
    }

    /// Takes a node out to work on it beside the rest of the fleet, making it if it is new.
    pub fn with_node<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self, &mut NodeState) -> T,
    ) -> Result<T, Invalid> {
        let mut node = match self.nodes.remove(name) {
            Some(node) => node,
            None if self.nodes.len() < MAX_NODES => NodeState::new(name.into()),
            None => {
                let problem = format!("is new, and the server holds {MAX_NODES} nodes already");
                return Err(Invalid::new("node", problem));
            }
        };
        let result = work(self, &mut node);
        self.nodes.insert(node.description.name.clone(), node);
        Ok(result)
    }

    /// A node beyond [`MAX_NODES`] is left out, and so scores as neutral.
    pub fn describe(&mut self, description: Node) {
        let _ = self.with_node(&description.name.clone(), |fleet, node| {
            (node.description, node.described) = (description, true);
            node.equip(node.hardware.clone(), &fleet.settings);
        });
    }

    pub fn remove_node(&mut self, name: &str) {
        let Some(mut node) = self.nodes.remove(name) else {
            return;
        };
        for resident in node.residents.values_mut() {
            self.end(&node.description.name, resident, Timestamp::default());
        }
        self.classes.forget(&node.class, name);
    }

    pub fn bind(
        &mut self,
        workload: Workload,
        to: &str,
        arrived: Option<Timestamp>,
        now: Timestamp,
    ) {
        let key = workload.measured_id().clone();
        if (self.bound.get(&workload.id)).is_some_and(|(node, id)| **node != *to || *id != key) {
            self.release(&workload.id, now);
        }
        let _ = self.with_node(to, |fleet, node| {
            let place = (node.description.name.clone(), key.clone());
            let known = node.residents.get(&key);
            // A static pod's mirror comes back under a new id, and takes over from the old one.
            if let Some(old) = known.filter(|old| old.bound && old.ended.is_none()) {
                fleet.bound.remove(&old.workload.id);
            }
            fleet.bound.insert(workload.id.clone(), place);
            fleet.admit(node, key, workload, arrived).bound = true;
        });
    }

    /// Makes a workload a resident of the node, or gives one that is a new description.
    pub fn admit<'a>(
        &mut self,
        node: &'a mut NodeState,
        key: Name,
        workload: Workload,
        arrived: Option<Timestamp>,
    ) -> &'a mut Resident {
        let name = &node.description.name;
        let workload = Arc::new(workload);
        // A guest is never a host, whatever it reports.
        if workload.kind == Kind::Vm && node.description.instance_id.is_none() {
            self.hosts.insert(workload.id.clone(), name.clone());
        }
        let mut way = if arrived.is_some() {
            Way::Placed
        } else {
            Way::Found
        };
        if let Some(old) = node.residents.get(&key) {
            way = Way::Found;
            if old.ended.is_none() {
                self.announce(name, &old.workload, Way::Withdrawn);
            }
        }
        self.announce(name, &workload, way);
        let resident = node.residents.entry(key).or_insert_with(|| Resident {
            workload: workload.clone(),
            bound: false,
            arrived,
            ended: None,
            measured: None,
            joules: Joules::ZERO,
        });
        (resident.workload, resident.ended) = (workload, None);
        resident
    }

    pub fn release(&mut self, id: &str, now: Timestamp) {
        let Some((name, key)) = self.bound.get(id).cloned() else {
            return;
        };
        let _ = self.with_node(&name, |fleet, node| {
            if let Some(resident) = node.residents.get_mut(&key) {
                fleet.end(&name, resident, now);
            }
        });
    }

    pub fn end(&mut self, node: &Name, resident: &mut Resident, now: Timestamp) {
        if resident.ended.is_some() {
            return;
        }
        resident.ended = Some(now);
        let id = &resident.workload.id;
        if resident.bound {
            self.bound.remove(id);
        }
        if self.hosts.get(id) == Some(node) {
            self.hosts.remove(id);
        }
        self.announce(node, &resident.workload, Way::Left);
    }

    fn announce(&mut self, node: &Name, workload: &Arc<Workload>, way: Way) {
        self.moved += 1;
        self.moves.push(Move {
            number: self.moved,
            node: node.clone(),
            workload: workload.clone(),
            way,
        });
    }

    /// Drops ended workloads once no sample or forecast can hold them, and nodes that fell silent.
    pub fn forget_the_departed(&mut self, now: Timestamp) {
        let mut silent = Vec::new();
        for (name, node) in &mut self.nodes {
            let through = node.through.unwrap_or_default();
            node.residents.retain(|_, resident| {
                (resident.ended).is_none_or(|at| through < at + 2 * STEP && now < at + LINGER)
            });
            if !node.described && now.since(*node.heard.get_or_insert(now)) > SILENCE {
                silent.push(name.clone());
            }
        }
        for name in silent {
            self.remove_node(&name);
        }
    }

    /// The physical host of a node that is a VM, and that VM, while the host's data is fresh.
    pub fn host_of(&self, node: &NodeState, now: Timestamp) -> Option<(&NodeState, &Resident)> {
        let id = node.description.instance_id.as_ref()?;
        let host = self.nodes.get(self.hosts.get(id)?)?;
        host.fresh(now)?;
        Some((host, host.residents.get(id)?))
    }
}
