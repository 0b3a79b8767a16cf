//! The file of models and histories, which is replaced whole each time.

use std::path::Path;

use redb::{ReadTransaction, ReadableTable, TableDefinition};

use super::file::{Error, Fault, File, Layout};
use crate::engine::Learned;
use crate::units::Timestamp;

const PARTS: TableDefinition<u32, &[u8]> = TableDefinition::new("parts");

const LAYOUT: Layout<Vec<Learned>> = Layout {
    format: 1,
    create: |transaction| Ok(transaction.open_table(PARTS).map(drop)?),
    load,
};

pub(super) struct Models(File);

impl Models {
    pub fn open(path: &Path, now: Timestamp) -> Result<(Self, Vec<Learned>), Error> {
        let (file, learned) = File::open(Some(path), &LAYOUT, now)?;
        Ok((Self(file), learned))
    }

    pub fn save(&mut self, parts: impl Iterator<Item = Learned>) -> Result<usize, Error> {
        self.0.write(|transaction| {
            transaction.delete_table(PARTS)?;
            let mut table = transaction.open_table(PARTS)?;
            let mut written = 0;
            for (number, part) in (0..).zip(parts) {
                let bytes = postcard::to_stdvec(&part)?;
                table.insert(number, bytes.as_slice())?;
                written += bytes.len();
            }
            Ok(written)
        })
    }
}

fn load(transaction: &ReadTransaction) -> Result<Vec<Learned>, Fault> {
    let table = transaction.open_table(PARTS)?;
    let parts = table.iter()?;
    parts
        .map(|part| Ok(postcard::from_bytes(part?.1.value())?))
        .collect()
}
