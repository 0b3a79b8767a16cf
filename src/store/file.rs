//! One database file with a format number: opening it, setting it aside, and surviving failed writes.

use std::path::{Path, PathBuf};
use std::{fs, io, panic};

use redb::backends::InMemoryBackend;
use redb::{Database, ReadTransaction, ReadableDatabase, TableDefinition, WriteTransaction};

use crate::units::Timestamp;

/// Every format has this table, with the one key `format`.
pub(super) const VERSION: TableDefinition<&str, u32> = TableDefinition::new("wattsched");
const CACHE_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {fault}")]
pub struct Error {
    place: String,
    fault: Fault,
}

impl Error {
    pub(super) fn new(path: Option<&Path>, fault: Fault) -> Self {
        let name = |path: &Path| path.display().to_string();
        let place = path.map_or_else(|| "the ledger in memory".into(), name);
        Self { place, fault }
    }

    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(&self.fault, Fault::Io(error)
            if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it is damaged ({0})")]
    Damaged(String),
    #[error("it has format {0}, which only a newer wattsched can read")]
    Newer(u32),
    #[error("another process is using it")]
    InUse,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<redb::Error> for Fault {
    fn from(error: redb::Error) -> Self {
        use redb::Error as E;
        match error {
            E::DatabaseAlreadyOpen | E::LockProtocolMismatch => Self::InUse,
            // Only the system's own errors say nothing about the content.
            E::Io(error) if error.raw_os_error().is_some() => Self::Io(error),
            E::Io(_)
            | E::Corrupted(_)
            | E::UpgradeRequired(_)
            | E::TableTypeMismatch(_)
            | E::TableIsMultimap(_)
            | E::TableDoesNotExist(_) => Self::Damaged(error.to_string()),
            other => Self::Io(io::Error::other(other.to_string())),
        }
    }
}

macro_rules! through_redb_error {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for Fault {
            fn from(error: redb::$error) -> Self {
                redb::Error::from(error).into()
            }
        }
    )*};
}
through_redb_error!(
    CommitError,
    DatabaseError,
    StorageError,
    TableError,
    TransactionError
);

impl From<postcard::Error> for Fault {
    fn from(error: postcard::Error) -> Self {
        Self::Damaged(format!("a record cannot be decoded: {error}"))
    }
}

/// What a kind of file holds.
pub(super) struct Layout<T> {
    pub format: u32,
    /// Makes the tables of a new file.
    pub create: fn(&WriteTransaction) -> Result<(), Fault>,
    pub load: fn(&ReadTransaction) -> Result<T, Fault>,
}

pub(super) struct File {
    /// `None` in memory.
    path: Option<PathBuf>,
    /// `None` after a failed write: redb then refuses everything until it is opened again.
    database: Option<Database>,
}

impl File {
    /// Opens or makes the file, and loads it. One that cannot be loaded is renamed and replaced.
    pub fn open<T>(
        path: Option<&Path>,
        layout: &Layout<T>,
        now: Timestamp,
    ) -> Result<(Self, T), Error> {
        let opened = match (Self::load(path, layout), path) {
            (Err(fault @ (Fault::Damaged(_) | Fault::Newer(_))), Some(path)) => {
                set_aside(path, &fault, now).and_then(|()| Self::load(Some(path), layout))
            }
            (other, _) => other,
        };
        opened.map_err(|fault| Error::new(path, fault))
    }

    fn load<T>(path: Option<&Path>, layout: &Layout<T>) -> Result<(Self, T), Fault> {
        let database = connect(path)?;
        if database.begin_read()?.list_tables()?.next().is_none() {
            let transaction = database.begin_write()?;
            transaction
                .open_table(VERSION)?
                .insert("format", layout.format)?;
            (layout.create)(&transaction)?;
            transaction.commit()?;
        }
        let transaction = database.begin_read()?;
        let format = transaction.open_table(VERSION)?.get_owned("format")?;
        let loaded = match format.map(|format| format.value()) {
            Some(format) if format == layout.format => (layout.load)(&transaction)?,
            Some(format) if format > layout.format => return Err(Fault::Newer(format)),
            _ => return Err(Fault::Damaged("it has no known format".into())),
        };
        let (path, database) = (path.map(Path::to_owned), Some(database));
        Ok((Self { path, database }, loaded))
    }

    pub fn is_in_memory(&self) -> bool {
        self.path.is_none()
    }

    pub fn reader(&mut self) -> Result<Reader, Error> {
        let transaction = self.database().and_then(|open| Ok(open.begin_read()?));
        Ok(Reader {
            transaction: transaction.map_err(|fault| Error::new(self.path.as_deref(), fault))?,
            path: self.path.clone(),
        })
    }

    /// Makes all of `change` durable or none of it. After an error it is not known which.
    pub fn write<T>(
        &mut self,
        change: impl FnOnce(&WriteTransaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let written = self.database().and_then(|database| {
            let transaction = database.begin_write()?;
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        });
        if written.is_err() && !self.is_in_memory() {
            self.database = None;
        }
        written.map_err(|fault| Error::new(self.path.as_deref(), fault))
    }

    fn database(&mut self) -> Result<&Database, Fault> {
        let open = self.database.take();
        let open = open.map_or_else(|| connect(self.path.as_deref()), Ok)?;
        Ok(self.database.insert(open))
    }
}

pub(super) struct Reader {
    transaction: ReadTransaction,
    path: Option<PathBuf>,
}

impl Reader {
    pub fn with<T>(
        self,
        read: impl FnOnce(&ReadTransaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        read(&self.transaction).map_err(|fault| Error::new(self.path.as_deref(), fault))
    }
}

fn connect(path: Option<&Path>) -> Result<Database, Fault> {
    let open = || {
        let mut builder = Database::builder();
        builder
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true);
        match path {
            Some(path) => builder.create(path),
            None => builder.create_with_backend(InMemoryBackend::new()),
        }
    };
    // redb checks every page, but asserts some things about the header first.
    let unreadable = |_| Fault::Damaged("its header makes no sense".into());
    Ok(panic::catch_unwind(open).map_err(unreadable)??)
}

fn set_aside(path: &Path, fault: &Fault, now: Timestamp) -> Result<(), Fault> {
    let why = if matches!(fault, Fault::Newer(_)) {
        "newer"
    } else {
        "damaged"
    };
    let name = |stamp| path.with_added_extension(format!("{why}-{stamp}"));
    let mut stamp = now.secs();
    while name(stamp).try_exists()? {
        stamp += 1;
    }
    fs::rename(path, name(stamp))?;
    tracing::error!(
        "{} cannot be used: {fault}. It is set aside as {}, and an empty one takes its place",
        path.display(),
        name(stamp).display()
    );
    Ok(())
}
