use std::collections::BTreeSet;

use super::*;
use crate::cluster::Resources;

fn replay(scenario: &Scenario, policy: Policy) -> Outcome {
    run(scenario, policy, &engine::Settings::default(), || ())
}

/// Quick to replay, as it trains no forecaster.
const OURS: Policy = Policy::Wattsched(Variant::NoForecast);

#[test]
fn energy_and_unserved_work_are_counted_by_the_rules() {
    let node = |name: &str| ScenarioNode {
        name: name.into(),
        threads: Cores(10.0),
        allocatable: Resources {
            cpu: Cores(2.0),
            ..Resources::default()
        },
        watts: std::array::from_fn(|tenth| Watts(100.0 + 10.0 * tenth as f64)),
        ..ScenarioNode::default()
    };
    let workload = |name: &str, cpu, end, node| ScenarioWorkload {
        name: name.into(),
        end,
        requests: Resources {
            cpu: Cores(cpu),
            ..Resources::default()
        },
        node,
        ..ScenarioWorkload::default()
    };
    let scenario = Scenario {
        nodes: vec![node("a"), node("b")],
        workloads: vec![
            workload("long", 1.0, 600, Some(0)),
            workload("short", 1.0, 300, Some(0)),
            workload("huge", 3.0, 300, None),
        ],
        owners: vec!["owner".into()],
        usage: vec![vec![6.0, 2.5]],
    };
    scenario.check().unwrap();
    let on = replay(&scenario, Policy::Default);
    assert_eq!(on.placements, [Some(0), Some(0), None]);
    assert_eq!(on.energy(), Joules((200.0 + 100.0 + 125.0 + 100.0) * 300.0));
    assert!((on.unserved() - (2.0 + 6.0) / 20.5).abs() < 1e-12);
    let mut settings = engine::Settings::default();
    settings.placement.empty_nodes_off = true;
    let off = run(&scenario, Policy::Default, &settings, || ());
    assert_eq!(off.energy(), Joules((200.0 + 125.0) * 300.0));
}

#[test]
fn our_policy_saves_energy_and_drops_no_work() {
    let scenario = generate(8, 3, 1);
    let ours = replay(&scenario, OURS);
    assert!(ours.unserved() < 1e-4 && ours.placements.iter().all(Option::is_some));
    assert!(ours.energy() < replay(&scenario, Policy::Default).energy() * 0.95);
    for rival in [
        Policy::MostAllocated,
        Policy::TargetLoad,
        Policy::Koordinator,
        Policy::Peaks,
    ] {
        assert!(
            ours.energy() < replay(&scenario, rival).energy() * 1.01,
            "{rival:?}"
        );
    }
}

#[test]
fn placements_repeat_and_owe_nothing_to_the_future() {
    const NOW: usize = 100;
    let mut scenario = generate(8, 1, 2);
    scenario
        .usage
        .iter_mut()
        .for_each(|series| series.truncate(NOW + 10));
    let mut other = scenario.clone();
    for series in &mut other.usage {
        series[NOW..].fill(3.0);
    }
    for workload in other
        .workloads
        .iter_mut()
        .filter(|workload| workload.end_step() > NOW)
    {
        workload.end += 86_400;
    }
    let until_now = |scenario: &Scenario| {
        let outcome = replay(scenario, Policy::Wattsched(Variant::Whole));
        let placed = scenario.workloads.iter().zip(outcome.placements);
        let chosen =
            placed.filter(|(workload, _)| workload.node.is_none() && workload.first_step() <= NOW);
        chosen.map(|(_, node)| node).collect::<Vec<_>>()
    };
    let placements = until_now(&scenario);
    assert!(placements.iter().collect::<BTreeSet<_>>().len() > 1);
    assert_eq!(placements, until_now(&other));
}
