//! The ledger as a backup: a page for each day, and a file of pages.
//!
//! The file is a heading, then each page after its length in four bytes, then a length of zero,
//! without which it counts as cut short. A page is its format in one byte, and its packed content.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use foldhash::HashMap;
use redb::{ReadTransaction, ReadableTable};
use serde::{Deserialize, Serialize};

use super::file::Fault;
use super::ledger::Writer;
use super::rows::{ACCOUNTS, Day, HOURS, Line, account_of, decode_hour, pack, unpack};
use crate::cluster::Name;
use crate::engine::{Account, Hour};
use crate::units::Timestamp;

/// A day of 5,000 nodes and 15,000 owners has about 6 MB.
pub const MAX_PAGE_BYTES: usize = 100 << 20;
const HEADING: &[u8] = b"wattsched ledger backup\n";
const FORMAT: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not a backup of a wattsched ledger")]
    Foreign,
    #[error("it is cut short")]
    CutShort,
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Io(io::Error),
}

impl From<Fault> for BackupError {
    fn from(fault: Fault) -> Self {
        Self::Unusable(fault.to_string())
    }
}

impl From<io::Error> for BackupError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort,
            _ => Self::Io(error),
        }
    }
}

/// One day of the ledger.
#[derive(Serialize, Deserialize)]
pub struct Page {
    day: Day,
    accounts: Vec<Account>,
    /// Each encoded as in the ledger.
    hours: BTreeMap<i64, Vec<u8>>,
}

/// What became of a backup's hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Restored {
    pub added: u32,
    /// The ledger had as much of them already.
    pub present: u32,
    /// They are older than the ledger's retention.
    pub expired: u32,
}

impl Page {
    pub(super) fn first(tables: &ReadTransaction, from: Timestamp) -> Result<Option<Self>, Fault> {
        let table = tables.open_table(HOURS)?;
        let from = Day::of(Hour::of(from)).hours().start;
        let Some(first) = table.range(from..)?.next() else {
            return Ok(None);
        };
        let mut page = Self {
            day: Day::of(Hour(first?.0.value())),
            accounts: Vec::new(),
            hours: BTreeMap::new(),
        };
        let accounts = tables.open_table(ACCOUNTS)?;
        (page.day).for_each_account(&accounts, |account| page.accounts.push(account))?;
        for stored in table.range(page.day.hours())? {
            let (hour, lines) = stored?;
            page.hours.insert(hour.value(), lines.value().to_vec());
        }
        Ok(Some(page))
    }

    /// Where the next day begins.
    pub fn end(&self) -> Timestamp {
        Hour(self.day.hours().end).start()
    }

    pub fn encode(&self) -> Result<Vec<u8>, BackupError> {
        Ok([&[FORMAT], pack(self)?.as_slice()].concat())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, BackupError> {
        let page: Self = match bytes.split_first().ok_or(BackupError::CutShort)? {
            (&FORMAT, packed) => unpack(packed)?,
            (0, _) => return Err(BackupError::Foreign),
            (&newer, _) => return Err(Fault::Newer(newer.into()).into()),
        };
        for (hour, lines) in &page.hours {
            if !page.day.hours().contains(hour) {
                return Err(Fault::Damaged("an hour lies outside its day".into()).into());
            }
            coverage(&decode_hour(lines)?, &page.accounts)?;
        }
        Ok(page)
    }

    /// Where ledger and backup both have an hour, they are added if they cover different minutes,
    /// as after the loss of a volume. Otherwise the fuller one stands, so nothing counts twice.
    pub(super) fn restore(&self, ledger: &mut Writer<'_>, oldest: Day) -> Result<Restored, Fault> {
        let mut outcome = Restored::default();
        if self.day < oldest {
            outcome.expired = self.hours.len() as u32;
            return Ok(outcome);
        }
        let numbers = ledger.number(self.day, self.accounts.iter())?;
        let mut accounts = Vec::new();
        let table = ledger.transaction.open_table(ACCOUNTS)?;
        (self.day).for_each_account(&table, |account| accounts.push(account))?;
        for (&hour, bytes) in &self.hours {
            let (mut lines, held) = (decode_hour(bytes)?, ledger.lines(Hour(hour))?);
            for line in &mut lines {
                line.account = *account_of(line, &numbers)?;
            }
            let (theirs, ours) = (coverage(&lines, &accounts)?, coverage(&held, &accounts)?);
            let shared = |(node, mask): (_, &u64)| ours.get(node).is_some_and(|m| m & mask != 0);
            let minutes = |of: &HashMap<_, u64>| of.values().map(|m| m.count_ones()).sum::<u32>();
            if !theirs.iter().any(shared) {
                lines.extend(held);
            } else if minutes(&theirs) <= minutes(&ours) {
                outcome.present += 1;
                continue;
            }
            ledger.replace(Hour(hour), lines)?;
            outcome.added += 1;
        }
        Ok(outcome)
    }
}

/// The minutes of an hour in which each node has data.
fn coverage<'a>(lines: &[Line], accounts: &'a [Account]) -> Result<HashMap<&'a Name, u64>, Fault> {
    let mut nodes = HashMap::default();
    for line in lines {
        if let Account::Node { name, .. } = account_of(line, accounts)? {
            *nodes.entry(name).or_default() |= line.sums().minutes;
        }
    }
    Ok(nodes)
}

pub struct BackupWriter<W>(W);

impl<W: Write> BackupWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(HEADING)?;
        Ok(Self(out))
    }

    pub fn page(&mut self, encoded: &[u8]) -> io::Result<()> {
        self.0.write_all(&(encoded.len() as u32).to_le_bytes())?;
        self.0.write_all(encoded)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.page(&[])
    }
}

pub struct BackupReader<R>(R);

impl<R: Read> BackupReader<R> {
    pub fn new(mut input: R) -> Result<Self, BackupError> {
        let mut heading = Vec::new();
        let mut start = input.by_ref().take(HEADING.len() as u64);
        start.read_to_end(&mut heading)?;
        if heading != HEADING {
            return Err(BackupError::Foreign);
        }
        Ok(Self(input))
    }

    /// The next page, checked but still encoded.
    pub fn page(&mut self) -> Result<Option<Vec<u8>>, BackupError> {
        let damaged = |how: &str| Err(Fault::Damaged(how.into()).into());
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        match u32::from_le_bytes(length) as usize {
            0 if self.0.read(&mut [0])? == 0 => Ok(None),
            0 => damaged("it goes on after its end"),
            length @ ..=MAX_PAGE_BYTES => {
                let mut page = vec![0; length];
                self.0.read_exact(&mut page)?;
                Page::decode(&page).map(|_| Some(page))
            }
            _ => damaged("a page is too long"),
        }
    }
}
