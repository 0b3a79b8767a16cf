//! Reports, retention and backups.

use super::*;
use crate::cluster::Node;

fn keys(rows: &[Row]) -> Vec<String> {
    rows.iter().map(|row| row.keys.join("|")).collect()
}

fn backup(store: &Store) -> Vec<u8> {
    let (mut file, mut from) = (Vec::new(), Timestamp::default());
    let mut writer = BackupWriter::new(&mut file).unwrap();
    while let Some(page) = store.back_up(from, at(3 * DAY)).unwrap() {
        writer.page(&page.encode().unwrap()).unwrap();
        from = page.end();
    }
    writer.finish().unwrap();
    file
}

/// The hours added, present and expired.
fn restore(store: &Store, file: &[u8], now: Timestamp) -> Result<[u32; 3], backup::BackupError> {
    let (mut reader, mut all) = (BackupReader::new(file)?, [0; 3]);
    while let Some(page) = reader.page()? {
        let day = store.restore(&Page::decode(&page)?, now).unwrap();
        all = [
            all[0] + day.added,
            all[1] + day.present,
            all[2] + day.expired,
        ];
    }
    Ok(all)
}

#[test]
fn every_grouping_adds_up_to_the_nodes_counters() {
    let store = open(None);
    let pods = [pod("shop", "red", 3.0), pod("blog", "red", 1.0)];
    for minutes in [DAY - 70..DAY - 5, DAY - 5..DAY + 30] {
        feed(&store, "a", minutes.clone(), &pods);
        feed(&store, "b", minutes, &[]);
        store.save_energy(at(DAY)).unwrap();
    }
    let total = counted(&store, "a") + counted(&store, "b");
    for by in [
        "namespace",
        "owner,label:team",
        "project",
        "node",
        "node-label:rack",
    ] {
        for share_idle in [false, true] {
            let query = Query {
                share_idle,
                ..query(by, 0..48)
            };
            let report = store.report(&query, at(3 * DAY)).unwrap();
            assert_near(joules(report.total), total);
            assert_near(report.total.metered.0, total);
        }
    }
    let idle = |node| store.totals().node(node).unwrap().idle.0;
    assert_near(
        report(&store, "owner").unattributed.energy.idle.0,
        idle("a") + idle("b"),
    );

    let mut shared = Query {
        share_idle: true,
        ..query("namespace", 0..48)
    };
    let all = store.report(&shared, at(3 * DAY)).unwrap();
    assert_eq!(keys(&all.rows), ["shop", "blog"]);
    assert_near(all.rows[0].amount.energy.idle.0, 0.75 * idle("a"));
    assert_near(all.unattributed.energy.idle.0, idle("b"));
    shared.namespace = Some("blog".into());
    assert_eq!(
        store.report(&shared, at(3 * DAY)).unwrap().total,
        all.rows[1].amount
    );
}

#[test]
fn labels_stay_as_they_were_and_ended_pods_count() {
    let store = open(None);
    feed(&store, "a", 0..40, &[pod("shop", "red", 1.0)]);
    feed(&store, "a", 40..70, &[pod("shop", "blue", 1.0)]);
    feed(&store, "a", 70..120, &[]);
    store.engine.refresh(at(120));
    assert_eq!(
        keys(&report(&store, "namespace,label:team").rows),
        ["shop|red", "shop|blue"]
    );
    let second_hour = store.report(&query("label:team", 1..2), at(DAY)).unwrap();
    assert_eq!(keys(&second_hour.rows), ["blue"]);
}

#[test]
fn the_metered_and_the_cpu_only_parts_are_told_apart() {
    let store = open(None);
    feed(&store, "wall", 0..1, &[]);
    let (mut rapl, mut none) = (sample("rapl", 1, &[]), sample("none", 1, &[]));
    (rapl.power.as_mut().unwrap().scope, none.power) = (Scope::Cpu, None);
    store.engine.ingest(rapl, at(1)).unwrap();
    store.engine.ingest(none, at(1)).unwrap();
    let total = report(&store, "namespace").total;
    assert_near(total.cpu_scope.0, counted(&store, "rapl"));
    assert_near(joules(total) - total.metered.0, counted(&store, "none"));
}

#[test]
fn pods_in_a_vm_are_listed_but_not_counted_twice() {
    let store = open(None);
    let vm = Workload {
        kind: Kind::Vm,
        vm_type: "m1".into(),
        ..pod("project", "", 4.0)
    };
    store.engine.set_node(Node {
        name: "guest".into(),
        instance_id: Some(vm.id.clone()),
        ..Node::default()
    });
    feed(&store, "host", 0..1, &[vm]);
    let mut guest = sample("guest", 1, &[pod("shop", "red", 1.0)]);
    guest.power = None;
    store.engine.ingest(guest, at(1)).unwrap();
    for (by, outer, inner) in [
        ("namespace", "project", "shop"),
        ("project,flavor", "project|m1", "|"),
        ("node", "host", "guest"),
    ] {
        let report = report(&store, by);
        assert_eq!(
            [keys(&report.rows), keys(&report.nested)],
            [[outer], [inner]]
        );
        assert_near(joules(report.total), counted(&store, "host"));
    }
}

#[test]
fn gaps_are_the_fleets_and_absences_a_nodes_own() {
    let store = open(None);
    for minutes in [10..50, 130..200] {
        feed(&store, "steady", minutes, &[]);
    }
    for minutes in [20..45, 133..150] {
        feed(&store, "flaky", minutes, &[]);
    }
    let report = store.report(&query("node", 0..24), at(300)).unwrap();
    assert_eq!(
        report.gaps,
        [at(0)..at(10), at(50)..at(130), at(200)..at(298)]
    );
    assert_eq!(report.absences, [("flaky".into(), 5 + 3)]);
}

#[test]
fn days_past_the_retention_are_dropped() {
    let store = open(None);
    feed(&store, "a", DAY - 1..DAY + 1, &[]);
    let old = backup(&store);
    feed(&store, "a", 401 * DAY..401 * DAY + 1, &[]);
    let report = store
        .report(&query("node", 0..48), at(401 * DAY + 1))
        .unwrap();
    assert_eq!(report.gaps[0], at(0)..at(DAY));
    assert_eq!(restore(&store, &old, at(401 * DAY + 1)).unwrap(), [0, 1, 1]);
}

#[test]
fn a_restore_fills_holes_and_never_doubles() {
    let (lost, new) = (open(None), open(None));
    feed(&lost, "a", DAY - 60..DAY + 20, &[pod("shop", "red", 1.0)]);
    feed(&new, "a", DAY + 40..DAY + 70, &[pod("blog", "blue", 1.0)]);
    let file = backup(&lost);
    for expected in [[2, 0, 0], [0, 2, 0]] {
        assert_eq!(restore(&new, &file, at(2 * DAY)).unwrap(), expected);
        let report = report(&new, "namespace");
        assert_eq!(keys(&report.rows), ["shop", "blog"]);
        assert_near(
            joules(report.total),
            counted(&lost, "a") + counted(&new, "a"),
        );
    }

    // A replica that missed part of an hour takes the fuller one in its place.
    let standby = open(None);
    feed(&standby, "a", DAY + 5..DAY + 20, &[pod("shop", "red", 1.0)]);
    restore(&standby, &file, at(2 * DAY)).unwrap();
    assert_eq!(report(&standby, "owner"), report(&lost, "owner"));
}

#[test]
fn a_backup_with_any_byte_missing_or_changed_is_refused_or_unharmed() {
    let store = open(None);
    feed(&store, "a", 0..3, &[pod("shop", "red", 1.0)]);
    let (file, expected) = (backup(&store), report(&store, "owner"));
    for position in 0..file.len() {
        let target = open(None);
        assert!(restore(&target, &file[..position], at(DAY)).is_err());
        let mut changed = file.clone();
        changed[position] ^= 1;
        // The compression's header has a few bytes that mean nothing.
        if restore(&target, &changed, at(DAY)).is_ok() {
            assert_eq!(report(&target, "owner"), expected);
        }
    }
}
