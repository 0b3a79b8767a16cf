//! Sums the ledger over a period, by whatever its accounts can be told apart by.

use std::ops::{AddAssign, Range};
use std::str::FromStr;
use std::time::Duration;

use foldhash::HashMap;
use redb::{ReadTransaction, ReadableTable};

use super::file::Fault;
use super::gaps::Gaps;
use super::rows::{ACCOUNTS, Day, HOURS, Line, account_of, decode_hour};
use crate::cluster::{Invalid, Kind, Name};
use crate::engine::{Account, Basis, Energy, Hour};
use crate::units::{Joules, Scope, Source, Timestamp};

/// Samples of the last minutes may still be on their way, so those are never called a gap.
const IN_FLIGHT: Duration = Duration::from_mins(2);
const MAX_KEYS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
enum Key {
    Namespace,
    Owner,
    Label(String),
    Project,
    Flavor,
    Node,
    NodeLabel(String),
}

impl Key {
    fn is_of_nodes(&self) -> bool {
        matches!(self, Self::Node | Self::NodeLabel(_))
    }

    /// Empty for an account that has no such thing.
    fn value<'a>(&self, account: &'a Account) -> &'a str {
        use Account::{Node, Workloads};
        match (self, account) {
            (Self::Label(key) | Self::NodeLabel(key), _) => {
                account.labels().get(key).map_or("", String::as_str)
            }
            (Self::Node, Node { name, .. }) => name,
            (Self::Owner, Workloads { owner, .. }) => owner,
            (Self::Namespace, Workloads { namespace, .. }) => namespace,
            (
                Self::Project,
                Workloads {
                    kind, namespace, ..
                },
            ) if *kind == Kind::Vm => namespace,
            (Self::Flavor, Workloads { kind, vm_type, .. }) if *kind == Kind::Vm => vm_type,
            _ => "",
        }
    }
}

/// What a report's rows are: keys such as `namespace,label:team`.
#[derive(Clone, Debug, PartialEq)]
pub struct Grouping(Vec<Key>);

impl Grouping {
    pub fn is_of_nodes(&self) -> bool {
        self.0.iter().any(Key::is_of_nodes)
    }
}

impl FromStr for Grouping {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |problem: String| Err(Invalid::new("by", problem));
        let keys = text.split(',').map(str::trim).map(|key| {
            Ok(match (key, key.split_once(':')) {
                ("namespace", _) => Key::Namespace,
                ("owner", _) => Key::Owner,
                ("project", _) => Key::Project,
                ("flavor", _) => Key::Flavor,
                ("node", _) => Key::Node,
                (_, Some(("label", name))) if !name.is_empty() => Key::Label(name.into()),
                (_, Some(("node-label", name))) if !name.is_empty() => Key::NodeLabel(name.into()),
                _ => return Err(key),
            })
        });
        match keys.collect::<Result<Vec<_>, _>>() {
            Err(key) => invalid(format!(
                "has {key:?}; it takes namespace, owner, label:KEY, project, flavor, node and \
                 node-label:KEY"
            )),
            Ok(keys) if keys.len() > MAX_KEYS => invalid(format!("has more than {MAX_KEYS} keys")),
            Ok(keys)
                if keys
                    .iter()
                    .any(|key| key.is_of_nodes() != keys[0].is_of_nodes()) =>
            {
                invalid("mixes nodes with workloads, which the ledger keeps apart".into())
            }
            Ok(keys) => Ok(Self(keys)),
        }
    }
}

pub struct Query {
    pub hours: Range<Hour>,
    pub by: Grouping,
    /// Only this namespace's or project's workloads, and then nothing that is nobody's.
    pub namespace: Option<String>,
    /// Whether workloads bear their share of their nodes' idle energy.
    pub share_idle: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub energy: Energy,
    /// The part that is of nodes with a meter.
    pub metered: Joules,
    /// The part that covers processors and memory only, and so understates what was drawn.
    pub cpu_scope: Joules,
}

impl Amount {
    fn of(energy: Energy, basis: Basis) -> Self {
        let all_if = |so: bool| if so { energy.total() } else { Joules::ZERO };
        Self {
            energy,
            metered: all_if(basis.source == Source::Metered),
            cpu_scope: all_if(basis.scope == Scope::Cpu),
        }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.energy.idle += other.energy.idle;
        self.energy.workloads += other.energy.workloads;
        self.energy.system += other.energy.system;
        self.metered += other.metered;
        self.cpu_scope += other.cpu_scope;
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub keys: Vec<String>,
    pub amount: Amount,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The largest first. With `unattributed` they make up the total.
    pub rows: Vec<Row>,
    /// What ran inside VMs that `rows` count already.
    pub nested: Vec<Row>,
    /// The idle and system energy that is in no row.
    pub unattributed: Amount,
    pub total: Amount,
    /// When no node had data.
    pub gaps: Vec<Range<Timestamp>>,
    /// Nodes that lack further minutes, and how many.
    pub absences: Vec<(Name, u64)>,
}

/// What an account's lines count towards.
struct Target {
    row: Option<usize>,
    node: Option<usize>,
}

struct Tally<'a> {
    query: &'a Query,
    rows: HashMap<Vec<String>, usize>,
    /// For each row: outside VMs, and nested in them.
    amounts: Vec<[Option<Amount>; 2]>,
    unattributed: Amount,
    gaps: Gaps,
}

impl Query {
    pub(super) fn run(&self, tables: &ReadTransaction, now: Timestamp) -> Result<Report, Fault> {
        let (hours, accounts) = (tables.open_table(HOURS)?, tables.open_table(ACCOUNTS)?);
        let mut tally = Tally {
            query: self,
            rows: HashMap::default(),
            amounts: Vec::new(),
            unattributed: Amount::default(),
            gaps: Gaps::new(self.hours.start),
        };
        let (mut day, mut targets) = (None, Vec::new());
        for stored in hours.range(self.hours.start.0..self.hours.end.0)? {
            let (hour, lines) = stored?;
            let hour = Hour(hour.value());
            if day.replace(Day::of(hour)) != day {
                targets.clear();
                Day::of(hour).for_each_account(&accounts, |a| targets.push(tally.target(&a)))?;
            }
            for line in decode_hour(lines.value())? {
                tally.add(account_of(&line, &targets)?, &line);
            }
            tally.gaps.close_hour(hour);
        }
        Ok(tally.finish(self.hours.end.start().min(now - IN_FLIGHT)))
    }
}

impl Tally<'_> {
    fn target(&mut self, account: &Account) -> Target {
        let Query { by, namespace, .. } = self.query;
        let node = match account {
            Account::Node { name, .. } => Some(self.gaps.node(name)),
            Account::Workloads { .. } => None,
        };
        let wanted = node.is_some() == by.is_of_nodes()
            && (namespace.as_ref()).is_none_or(|only| only == Key::Namespace.value(account));
        let row = wanted.then(|| {
            let keys = by.0.iter().map(|key| key.value(account).to_owned());
            *self.rows.entry(keys.collect()).or_insert_with(|| {
                self.amounts.push([None; 2]);
                self.amounts.len() - 1
            })
        });
        Target { row, node }
    }

    fn add(&mut self, target: &Target, line: &Line) {
        let (sums, basis) = (line.sums(), line.basis());
        let mut energy = Energy {
            idle: sums.idle,
            workloads: sums.workloads,
            system: sums.system,
        };
        if let Some(node) = target.node {
            self.gaps.note(node, sums.minutes);
        } else if !self.query.share_idle {
            energy.idle = Joules::ZERO;
        }
        if let Some(row) = target.row {
            let amount = &mut self.amounts[row][usize::from(basis.nested)];
            *amount.get_or_insert_default() += Amount::of(energy, basis);
        }
        // What is nobody's is the nodes' idle and system energy, less the shares handed out.
        if !(basis.nested || self.query.by.is_of_nodes() || self.query.namespace.is_some()) {
            energy.workloads = Joules::ZERO;
            energy.idle = energy.idle * if target.node.is_some() { 1.0 } else { -1.0 };
            self.unattributed += Amount::of(energy, basis);
        }
    }

    fn finish(self, end: Timestamp) -> Report {
        let [rows, nested] = [0, 1].map(|level| {
            let rows = self.rows.iter().filter_map(|(keys, &at)| {
                let (keys, amount) = (keys.clone(), self.amounts[at][level]?);
                Some(Row { keys, amount })
            });
            let mut rows: Vec<_> = rows.collect();
            let size = |row: &Row| row.amount.energy.total().0;
            rows.sort_by(|a, b| {
                size(b)
                    .total_cmp(&size(a))
                    .then_with(|| a.keys.cmp(&b.keys))
            });
            rows
        });
        // Shares are rounded one by one, so together they can exceed the whole by millijoules.
        let mut unattributed = self.unattributed;
        let Amount {
            energy,
            metered,
            cpu_scope,
        } = &mut unattributed;
        energy.idle = energy.idle.max(Joules::ZERO);
        for part in [metered, cpu_scope] {
            *part = part.max(Joules::ZERO).min(energy.total());
        }
        let mut total = unattributed;
        for row in &rows {
            total += row.amount;
        }
        let (gaps, absences) = self.gaps.finish(end);
        Report {
            rows,
            nested,
            unattributed,
            total,
            gaps,
            absences,
        }
    }
}
