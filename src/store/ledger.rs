//! Writes the energy totals and the hourly ledger, and drops what is past its retention.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::hash::BuildHasher;
use std::path::Path;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use redb::{
    ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, WriteTransaction,
};

use super::backup::{Page, Restored};
use super::file::{Error, Fault, File, Layout, Reader};
use super::rows::{ACCOUNTS, Day, HOURS, Line, decode_hour, encode_hour, pack};
use crate::engine::{Account, Checkpoint, Hour, Totals};
use crate::units::Timestamp;

/// One entry: the number of the last checkpoint, and its totals.
const TOTALS: TableDefinition<u64, &[u8]> = TableDefinition::new("totals");
/// A ledger in memory drops its oldest days beyond this.
const MEMORY_BYTES: u64 = 32 << 20;

const LAYOUT: Layout<(u64, Totals)> = Layout {
    format: 1,
    create: |transaction| {
        transaction.open_table(TOTALS)?;
        transaction.open_table(HOURS)?;
        transaction.open_table(ACCOUNTS)?;
        Ok(())
    },
    load,
};

pub(super) struct Ledger {
    file: File,
    retention_days: u16,
    /// The number of the last checkpoint that is known to be stored.
    pub checkpoints: u64,
    /// Of the days that the last write touched.
    numberings: BTreeMap<Day, Numbering>,
    pruned: Option<Hour>,
}

impl Ledger {
    pub fn open(
        path: Option<&Path>,
        retention_days: u16,
        now: Timestamp,
    ) -> Result<(Self, Totals), Error> {
        let (file, (checkpoints, totals)) = File::open(path, &LAYOUT, now)?;
        let ledger = Self {
            file,
            retention_days,
            checkpoints,
            numberings: BTreeMap::new(),
            pruned: None,
        };
        Ok((ledger, totals))
    }

    pub fn reader(&mut self) -> Result<Reader, Error> {
        self.file.reader()
    }

    /// Returns the bytes written. After an error, call it again with the same checkpoint: if that
    /// did reach the disk, it is not added twice.
    pub fn commit(&mut self, checkpoint: &Checkpoint, now: Timestamp) -> Result<usize, Error> {
        let (number, in_memory) = (self.checkpoints + 1, self.file.is_in_memory());
        let oldest = (self.pruned != Some(Hour::of(now))).then(|| self.oldest_day(now));
        let written = self.write(|writer| {
            let mut totals = writer.transaction.open_table(TOTALS)?;
            if totals.get(number)?.is_some() {
                return Ok(0);
            }
            let mut written = 0;
            if !in_memory {
                let bytes = postcard::to_stdvec(&checkpoint.totals)?;
                totals.pop_first()?;
                totals.insert(number, bytes.as_slice())?;
                written += bytes.len();
            }
            for entries in checkpoint.entries.chunk_by(|a, b| a.hour == b.hour) {
                let hour = entries[0].hour;
                let accounts = entries.iter().map(|entry| &*entry.account);
                let numbers = writer.number(Day::of(hour), accounts)?;
                let mut lines = writer.lines(hour)?;
                let new = numbers.into_iter().zip(entries);
                lines.extend(new.map(|(number, e)| Line::new(number, e.basis, e.sums)));
                written += writer.replace(hour, lines)?;
            }
            if let Some(oldest) = oldest {
                writer.prune(oldest, if in_memory { MEMORY_BYTES } else { u64::MAX })?;
            }
            Ok(written)
        })?;
        (self.checkpoints, self.pruned) = (number, Some(Hour::of(now)));
        Ok(written)
    }

    pub fn restore(&mut self, page: &Page, now: Timestamp) -> Result<Restored, Error> {
        let (oldest, in_memory) = (self.oldest_day(now), self.file.is_in_memory());
        self.write(|writer| {
            let restored = page.restore(writer, oldest)?;
            if in_memory {
                writer.prune(oldest, MEMORY_BYTES)?;
            }
            Ok(restored)
        })
    }

    fn oldest_day(&self, now: Timestamp) -> Day {
        Day(Day::of(Hour::of(now)).0 - i64::from(self.retention_days))
    }

    /// The numberings are kept only if the write succeeds; otherwise they are read again.
    fn write<T>(
        &mut self,
        change: impl FnOnce(&mut Writer<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let earlier = std::mem::take(&mut self.numberings);
        let (result, numberings) = self.file.write(|transaction| {
            let mut writer = Writer {
                transaction,
                earlier,
                numberings: BTreeMap::new(),
            };
            Ok((change(&mut writer)?, writer.numberings))
        })?;
        self.numberings = numberings;
        Ok(result)
    }
}

fn load(transaction: &ReadTransaction) -> Result<(u64, Totals), Fault> {
    let table = transaction.open_table(TOTALS)?;
    let Some((number, totals)) = table.last()? else {
        return Ok(Default::default());
    };
    Ok((number.value(), postcard::from_bytes(totals.value())?))
}

/// The numbers of a day's accounts. It holds their hashes, so that a flood of labels takes no
/// memory here. The seed is random, and two of 100,000 collide once in billions of days.
#[derive(Default)]
struct Numbering {
    hasher: RandomState,
    numbers: HashMap<u64, u32>,
    count: u32,
}

impl Numbering {
    fn add(&mut self, account: &Account) -> u32 {
        self.numbers
            .insert(self.hasher.hash_one(account), self.count);
        self.count += 1;
        self.count - 1
    }
}

pub(super) struct Writer<'a> {
    pub transaction: &'a WriteTransaction,
    earlier: BTreeMap<Day, Numbering>,
    numberings: BTreeMap<Day, Numbering>,
}

impl Writer<'_> {
    /// Each account's number on that day. Those that are new to it are stored.
    pub fn number<'b>(
        &mut self,
        day: Day,
        accounts: impl Iterator<Item = &'b Account>,
    ) -> Result<Vec<u32>, Fault> {
        let mut table = self.transaction.open_table(ACCOUNTS)?;
        let numbering = match (self.numberings.entry(day), self.earlier.remove(&day)) {
            (Occupied(known), _) => known.into_mut(),
            (Vacant(slot), Some(known)) => slot.insert(known),
            (Vacant(slot), None) => {
                let read = slot.insert(Numbering::default());
                day.for_each_account(&table, |account| _ = read.add(&account))?;
                read
            }
        };
        let (first, mut new) = (numbering.count, Vec::new());
        let numbers = accounts.map(|account| {
            let known = numbering.numbers.get(&numbering.hasher.hash_one(account));
            known.copied().unwrap_or_else(|| {
                new.push(account);
                numbering.add(account)
            })
        });
        let numbers = numbers.collect();
        if !new.is_empty() {
            table.insert((day.0, first), pack(&new)?.as_slice())?;
        }
        Ok(numbers)
    }

    pub fn lines(&self, hour: Hour) -> Result<Vec<Line>, Fault> {
        let table = self.transaction.open_table(HOURS)?;
        let stored = table.get(hour.0)?;
        stored.map_or(Ok(Vec::new()), |bytes| decode_hour(bytes.value()))
    }

    pub fn replace(&self, hour: Hour, lines: Vec<Line>) -> Result<usize, Fault> {
        let bytes = encode_hour(lines)?;
        let mut table = self.transaction.open_table(HOURS)?;
        table.insert(hour.0, bytes.as_slice())?;
        Ok(bytes.len())
    }

    /// Drops the days before `oldest`, and then all but the last until the rest fit in `bytes`.
    fn prune(&mut self, oldest: Day, bytes: u64) -> Result<(), Fault> {
        let mut hours = self.transaction.open_table(HOURS)?;
        let mut accounts = self.transaction.open_table(ACCOUNTS)?;
        loop {
            let ends = [hours.first()?, hours.last()?];
            let [Some(first), Some(last)] =
                ends.map(|end| end.map(|(hour, _)| Day::of(Hour(hour.value()))))
            else {
                return Ok(());
            };
            // Measuring reads the whole ledger, so that is left out where there is no limit.
            let too_large = first < last
                && bytes < u64::MAX
                && hours.stats()?.stored_bytes() + accounts.stats()?.stored_bytes() > bytes;
            if first >= oldest && !too_large {
                return Ok(());
            }
            hours.retain_in(first.hours(), |_, _| false)?;
            accounts.retain_in((first.0, 0)..=(first.0, u32::MAX), |_, _| false)?;
            self.numberings.remove(&first);
        }
    }
}
