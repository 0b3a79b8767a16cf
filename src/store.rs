//! What outlasts the process: energy totals, the hourly ledger, and models with their histories.
//!
//! Totals and ledger share one file and one transaction, so they count exactly the same samples, and
//! agents resend what came after. Models have a file of their own, so that losing one file never
//! costs the other. Without a folder the ledger is kept in memory, and nothing else is stored.

mod backup;
mod file;
mod gaps;
mod ledger;
mod models;
mod report;
mod rows;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::cluster::Invalid;
use crate::engine::{Checkpoint, Engine, Totals};
use crate::units::Timestamp;
use ledger::Ledger;
use models::Models;

pub use backup::{BackupReader, BackupWriter, MAX_PAGE_BYTES, Page, Restored};
pub use file::Error;
pub use report::{Amount, Grouping, Query, Report, Row};

/// The `state` section of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub dir: Option<PathBuf>,
    /// How many days before today the ledger keeps.
    pub retention_days: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            dir: None,
            // No 13 months are longer.
            retention_days: 400,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.retention_days == 0 {
            return Err(Invalid::new("state.retentionDays", "must be at least 1"));
        }
        if self.dir.as_deref() == Some(Path::new("")) {
            return Err(Invalid::new("state.dir", "is empty"));
        }
        Ok(())
    }
}

pub struct Store {
    engine: Arc<Engine>,
    books: Mutex<Books>,
    /// `None` without a folder.
    models: Option<Mutex<Models>>,
    saved: ArcSwap<Totals>,
    files: Vec<PathBuf>,
}

struct Books {
    ledger: Ledger,
    /// One that could not be written. It goes before any later one.
    unsaved: Option<Checkpoint>,
}

impl Store {
    /// Gives a new engine what the folder holds. A file that is damaged or too new is set aside.
    pub fn open(settings: &Settings, engine: Arc<Engine>, now: Timestamp) -> Result<Self, Error> {
        let (mut files, mut models, mut learned) = (Vec::new(), None, Vec::new());
        if let Some(dir) = &settings.dir {
            fs::create_dir_all(dir).map_err(|error| Error::new(Some(dir), error.into()))?;
            files = vec![dir.join("ledger.redb"), dir.join("models.redb")];
        }
        let path = files.first().map(PathBuf::as_path);
        let (ledger, totals) = Ledger::open(path, settings.retention_days, now)?;
        if let Some(path) = files.get(1) {
            let (opened, parts) = Models::open(path, now)?;
            (models, learned) = (Some(Mutex::new(opened)), parts);
        }
        engine.restore(&totals, learned, now);
        Ok(Self {
            engine,
            books: Mutex::new(Books {
                ledger,
                unsaved: None,
            }),
            models,
            saved: ArcSwap::from_pointee(totals),
            files,
        })
    }

    pub fn is_persistent(&self) -> bool {
        self.models.is_some()
    }

    /// The length of its files.
    pub fn bytes(&self) -> u64 {
        let found = self.files.iter().filter_map(|file| fs::metadata(file).ok());
        found.map(|file| file.len()).sum()
    }

    /// Totals that a crash cannot lower, because they are on disk. With no disk, the current ones.
    pub fn totals(&self) -> Arc<Totals> {
        if self.is_persistent() {
            self.saved.load_full()
        } else {
            Arc::new(self.engine.totals())
        }
    }

    /// Brings totals and ledger up to date with the engine, and returns the bytes written.
    pub fn save_energy(&self, now: Timestamp) -> Result<usize, Error> {
        let mut books = self.books.lock();
        let retried = books.unsaved.take();
        let next = std::iter::once_with(|| self.engine.checkpoint()).flatten();
        let mut written = 0;
        for checkpoint in retried.into_iter().chain(next) {
            match books.ledger.commit(&checkpoint, now) {
                Ok(bytes) => written += bytes,
                Err(error) => {
                    books.unsaved = Some(checkpoint);
                    return Err(error);
                }
            }
            self.saved.store(Arc::new(checkpoint.totals));
        }
        Ok(written)
    }

    /// Replaces the stored models and histories, and returns the bytes written.
    pub fn save_models(&self) -> Result<usize, Error> {
        (self.models.as_ref()).map_or(Ok(0), |models| models.lock().save(self.engine.learned()))
    }

    pub fn report(&self, query: &Query, now: Timestamp) -> Result<Report, Error> {
        self.reader(now)?.with(|tables| query.run(tables, now))
    }

    /// The first day with data, of the one that holds `from` and those after it.
    pub fn back_up(&self, from: Timestamp, now: Timestamp) -> Result<Option<Page>, Error> {
        self.reader(now)?.with(|tables| Page::first(tables, from))
    }

    /// Fills the ledger's holes from one day of a backup.
    pub fn restore(&self, page: &Page, now: Timestamp) -> Result<Restored, Error> {
        self.save_energy(now)?;
        self.books.lock().ledger.restore(page, now)
    }

    /// A view that later writes neither change nor wait for.
    fn reader(&self, now: Timestamp) -> Result<file::Reader, Error> {
        // What is stored can still be read from a full disk; the rest then shows as a gap.
        let _ = self.save_energy(now);
        self.books.lock().ledger.reader()
    }
}

#[cfg(test)]
mod tests;
