//! How the ledger's hours and accounts are written down.
//!
//! Each day numbers its accounts, and its hours refer to them by number. So a row takes about a
//! dozen bytes, and a day can be dropped, backed up or restored without regard to any other.

use std::io::{self, Read, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use redb::{ReadableTable, TableDefinition};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::file::Fault;
use crate::engine::{Account, Basis, Hour, Sums};
use crate::units::{Joules, Scope, Source};

/// By hour, its [`Line`]s.
pub const HOURS: TableDefinition<i64, &[u8]> = TableDefinition::new("hours");
/// By day and the number of the first, a packed list of accounts.
pub const ACCOUNTS: TableDefinition<(i64, u32), &[u8]> = TableDefinition::new("accounts");

const ALL_MINUTES: u64 = (1 << 60) - 1;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

/// A day of UTC, counted from the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Day(pub i64);

impl Day {
    pub fn of(hour: Hour) -> Self {
        Self(hour.0.div_euclid(24))
    }

    pub fn hours(self) -> Range<i64> {
        self.0.saturating_mul(24)..self.0.saturating_add(1).saturating_mul(24)
    }

    /// Visits the day's accounts in the order of their numbers.
    pub fn for_each_account(
        self,
        table: &impl ReadableTable<(i64, u32), &'static [u8]>,
        mut visit: impl FnMut(Account),
    ) -> Result<(), Fault> {
        for list in table.range((self.0, 0)..=(self.0, u32::MAX))? {
            let accounts: Vec<Account> = unpack(list?.1.value())?;
            accounts.into_iter().for_each(&mut visit);
        }
        Ok(())
    }
}

/// One account's energy of one kind in one hour, in millijoules.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub account: u32,
    /// Bits 0 and 1 are the source, bit 2 the scope `cpu`, and bit 3 says that it is nested.
    basis: u8,
    workloads: u64,
    idle: u64,
    system: u64,
    /// The minutes shifted left, or 1 for all of them: the usual cases then take one byte.
    minutes: u64,
}

impl Line {
    pub fn new(account: u32, basis: Basis, sums: Sums) -> Self {
        let source = match basis.source {
            Source::Metered => 0,
            Source::Modelled => 1,
            Source::Catalog => 2,
        };
        let milli = |joules: Joules| (joules.0 * 1e3).round() as u64;
        Self {
            account,
            basis: source | u8::from(basis.scope == Scope::Cpu) << 2 | u8::from(basis.nested) << 3,
            workloads: milli(sums.workloads),
            idle: milli(sums.idle),
            system: milli(sums.system),
            minutes: fold_minutes(sums.minutes),
        }
    }

    pub fn basis(&self) -> Basis {
        Basis {
            source: match self.basis & 3 {
                0 => Source::Metered,
                1 => Source::Modelled,
                _ => Source::Catalog,
            },
            scope: if self.basis & 4 == 0 {
                Scope::Wall
            } else {
                Scope::Cpu
            },
            nested: self.basis & 8 != 0,
        }
    }

    pub fn sums(&self) -> Sums {
        let joules = |milli: u64| Joules(milli as f64 / 1e3);
        Sums {
            workloads: joules(self.workloads),
            idle: joules(self.idle),
            system: joules(self.system),
            minutes: match self.minutes {
                1 => ALL_MINUTES,
                shifted => (shifted >> 1) & ALL_MINUTES,
            },
        }
    }

    fn absorb(&mut self, other: Self) {
        self.minutes = fold_minutes(self.sums().minutes | other.sums().minutes);
        self.workloads = self.workloads.saturating_add(other.workloads);
        self.idle = self.idle.saturating_add(other.idle);
        self.system = self.system.saturating_add(other.system);
    }
}

fn fold_minutes(minutes: u64) -> u64 {
    if minutes == ALL_MINUTES {
        1
    } else {
        minutes << 1
    }
}

/// Sums the lines that are of one account and kind. Each account's number is written as the step
/// from the one before.
pub fn encode_hour(mut lines: Vec<Line>) -> Result<Vec<u8>, Fault> {
    lines.sort_unstable_by_key(|line| (line.account, line.basis));
    lines.dedup_by(|line, kept| {
        let same = (line.account, line.basis) == (kept.account, kept.basis);
        if same {
            kept.absorb(*line);
        }
        same
    });
    let mut previous = 0;
    for line in &mut lines {
        (line.account, previous) = (line.account - previous, line.account);
    }
    Ok(postcard::to_stdvec(&lines)?)
}

pub fn decode_hour(bytes: &[u8]) -> Result<Vec<Line>, Fault> {
    let mut lines: Vec<Line> = postcard::from_bytes(bytes)?;
    let mut account = 0_u32;
    for line in &mut lines {
        account = account.saturating_add(line.account);
        line.account = account;
    }
    Ok(lines)
}

/// What is known of the account that `line` is of, given a list of the day's.
pub fn account_of<'a, T>(line: &Line, accounts: &'a [T]) -> Result<&'a T, Fault> {
    let missing = || Fault::Damaged("a line has no account".into());
    accounts.get(line.account as usize).ok_or_else(missing)
}

/// Compressed, and with a checksum.
pub fn pack(value: &impl Serialize) -> Result<Vec<u8>, Fault> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&postcard::to_stdvec(value)?)?;
    Ok(packed.finish()?)
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, Fault> {
    let mut bytes = Vec::new();
    let mut unpacked = GzDecoder::new(packed).take(MAX_UNPACKED_BYTES);
    let damaged = |error: io::Error| Fault::Damaged(error.to_string());
    unpacked.read_to_end(&mut bytes).map_err(damaged)?;
    Ok(postcard::from_bytes(&bytes)?)
}
