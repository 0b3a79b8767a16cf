//! Restarts, crashes, and files that cannot be used.

use std::io::Read;

use super::*;

fn shop() -> [Workload; 1] {
    [pod("shop", "red", 1.0)]
}

/// Three hours of one node, learned from and saved.
fn fill(dir: &TempDir) -> Store {
    let store = open(Some(dir));
    feed(&store, "a", 0..180, &shop());
    store.engine.train(at(180));
    store.engine.refresh(at(180));
    store.save_energy(at(180)).unwrap();
    store.save_models().unwrap();
    store
}

fn set_aside(dir: &TempDir, why: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    let marked = |path: &PathBuf| path.extension().unwrap().to_str().unwrap().starts_with(why);
    files.filter(marked).collect()
}

#[test]
fn a_restart_keeps_models_history_and_totals() {
    let dir = TempDir::new().unwrap();
    let known = |store: &Store| {
        store.engine.refresh(at(180));
        let forecast = store.engine.forecast("a").unwrap().cpu;
        let curve = store.engine.node("a", at(180)).unwrap().curve;
        (
            curve,
            forecast.history,
            forecast.forecast.mean,
            store.totals(),
        )
    };
    let before = known(&fill(&dir));
    assert!((before.0[0].1.0 - 100.0).abs() < 15.0, "{:?}", before.0);
    assert_eq!(known(&open(Some(&dir))), before);
}

#[test]
fn what_a_crash_lost_is_taken_again_and_nothing_twice() {
    let (dir, steady) = (TempDir::new().unwrap(), open(None));
    feed(&steady, "a", 0..20, &shop());

    let crashed = open(Some(&dir));
    feed(&crashed, "a", 0..10, &shop());
    crashed.save_energy(at(10)).unwrap();
    feed(&crashed, "a", 10..15, &shop());
    let exported = crashed.totals();
    drop(crashed);

    let store = open(Some(&dir));
    assert_eq!(store.totals(), exported);
    assert_eq!(store.engine.last_sample("a"), Some(at(10)));
    assert!(
        store
            .engine
            .ingest(sample("a", 10, &shop()), at(20))
            .is_err()
    );
    feed(&store, "a", 10..20, &shop());
    assert_near(
        joules(report(&store, "namespace").total),
        counted(&steady, "a"),
    );
    assert_eq!(store.totals(), steady.totals());
}

#[test]
fn a_checkpoint_that_was_stored_despite_an_error_is_not_added_again() {
    let dir = TempDir::new().unwrap();
    let store = open(Some(&dir));
    feed(&store, "a", 0..10, &shop());
    let mut books = store.books.lock();
    let checkpoint = store.engine.checkpoint().unwrap();
    books.ledger.commit(&checkpoint, at(10)).unwrap();
    books.ledger.checkpoints -= 1;
    books.unsaved = Some(checkpoint);
    drop(books);
    feed(&store, "a", 10..20, &shop());
    assert_near(joules(report(&store, "node").total), counted(&store, "a"));
}

#[test]
fn a_damaged_file_is_set_aside_and_spares_the_other() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.truncate(100),
        |bytes| bytes[4096..].fill(0x55),
        |bytes| *bytes = b"not a database".into(),
    ];
    let source = TempDir::new().unwrap();
    let files = fill(&source).files;
    for (damage, broken) in damages.iter().flat_map(|damage| [(damage, 0), (damage, 1)]) {
        let dir = TempDir::new().unwrap();
        let mut contents: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
        damage(&mut contents[broken]);
        for (file, bytes) in files.iter().zip(&contents) {
            fs::write(dir.path().join(file.file_name().unwrap()), bytes).unwrap();
        }
        let store = open(Some(&dir));
        let kept = set_aside(&dir, "damaged-");
        assert!(kept.len() == 1 && fs::read(&kept[0]).unwrap() == contents[broken]);
        store.engine.refresh(at(180));
        assert_eq!(store.totals().node("a").is_none(), broken == 0);
        assert_eq!(store.engine.forecast("a").is_none(), broken == 1);
    }
}

#[test]
fn a_newer_file_is_set_aside_and_replaces_no_earlier_one() {
    let dir = TempDir::new().unwrap();
    for _ in 0..2 {
        let ledger = open(Some(&dir)).files[0].clone();
        let database = redb::Database::open(ledger).unwrap();
        let change = database.begin_write().unwrap();
        change
            .open_table(file::VERSION)
            .unwrap()
            .insert("format", 2)
            .unwrap();
        change.commit().unwrap();
    }
    open(Some(&dir));
    assert_eq!(set_aside(&dir, "newer-").len(), 2);
}

#[test]
fn a_folder_in_use_is_refused_and_left_alone() {
    let dir = TempDir::new().unwrap();
    let first = open(Some(&dir));
    let settings = Settings {
        dir: Some(dir.path().into()),
        ..Settings::default()
    };
    let error = Store::open(&settings, first.engine.clone(), DAY_ONE)
        .err()
        .unwrap();
    assert!(
        error
            .to_string()
            .ends_with("ledger.redb: another process is using it"),
        "{error}"
    );
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
}

/// The fixtures are what [`fill`] wrote in format 1. They are never written again: if this fails,
/// a stored type has changed, and needs a new format and a way to read the old one.
#[test]
fn files_of_format_1_still_open() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/tests/format-1");
    let dir = TempDir::new().unwrap();
    for name in ["ledger.redb", "models.redb"] {
        let packed = fs::File::open(fixtures.join(format!("{name}.gz"))).unwrap();
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(packed)
            .read_to_end(&mut bytes)
            .unwrap();
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    let (store, restored) = (open(Some(&dir)), open(None));
    assert_eq!(
        fs::read_dir(&dir).unwrap().count(),
        2,
        "a file was set aside"
    );
    store.engine.refresh(at(180));
    assert_eq!(store.engine.forecast("a").unwrap().cpu.history.len(), 36);
    let idle = store.engine.node("a", at(180)).unwrap().curve[0].1;
    assert!((idle.0 - 100.0).abs() < 15.0, "{idle:?}");

    let backup = fs::File::open(fixtures.join("ledger.backup")).unwrap();
    let page = BackupReader::new(backup).unwrap().page().unwrap().unwrap();
    restored
        .restore(&Page::decode(&page).unwrap(), at(180))
        .unwrap();
    let drawn = (1..=180).map(|minute| 60.0 * sample("a", minute, &shop()).power.unwrap().watts.0);
    assert_near(counted(&store, "a"), drawn.sum());
    for ledger in [&store, &restored] {
        let report = report(ledger, "label:team");
        assert_eq!(report.rows[0].keys, ["red"]);
        assert_near(joules(report.total), counted(&store, "a"));
    }
}
