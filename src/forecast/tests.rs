//! The forecaster as a whole, on generated series.

use std::f32::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::backtest::MethodError;
use super::*;

const DEFAULT: Method = Method::Default(Ablation::None);

/// A daily wave with noise. On top a backlog builds up until it is cleared at once, which a
/// linear fit cannot foresee.
fn generated(seed: u64, steps: usize) -> Vec<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (phase, mut drift, mut backlog) = (random.random_range(0.0..TAU), 0.0, 0.0);
    let load = |step| {
        drift = 0.97 * drift + random.random_range(-0.01..0.01);
        backlog = (backlog + random.random_range(0.0..0.02)) % 0.3;
        0.2 + 0.03 * (phase + TAU * step as f32 / DAY as f32).sin() + drift + backlog
    };
    (0..steps).map(load).collect()
}

fn fleet(hosts: u64, steps: usize) -> Vec<Vec<f32>> {
    (0..hosts).map(|seed| generated(seed, steps)).collect()
}

fn replays<T>(
    method: Method,
    fleet: &[Vec<f32>],
    test_steps: usize,
    view: impl FnMut(Replay) -> T,
) -> Vec<T> {
    let series: Vec<_> = fleet.iter().map(Vec::as_slice).collect();
    backtest(method, &series, test_steps, HORIZON, 7)
        .unwrap()
        .map(view)
        .collect()
}

fn score(method: Method, fleet: &[Vec<f32>], horizon: usize) -> Score {
    let mut scores = Scores::default();
    replays(method, fleet, DAY, |replay| scores.add(&replay, HORIZON));
    scores.at(horizon).unwrap()
}

fn train(fleet: &[Vec<f32>]) -> (Forecaster, Vec<HostFit>, Vec<History>) {
    let histories: Vec<_> = fleet
        .iter()
        .map(|loads| History::from(&loads[..]))
        .collect();
    let (forecaster, fits) = Forecaster::train(&histories.iter().collect::<Vec<_>>(), 7);
    (forecaster, fits, histories)
}

#[test]
fn the_network_beats_its_ablations_and_its_bound_is_calibrated() {
    let fleet = fleet(12, 7 * DAY);
    let ours = score(DEFAULT, &fleet, 6);
    for ablation in [Ablation::FixedGates, Ablation::NoNetwork] {
        let without = score(Method::Default(ablation), &fleet, 6);
        assert!(ours.mse < 0.98 * without.mse, "{ours:?} {without:?}");
    }
    assert!(ours.mse < 0.95 * ours.linear_mse, "{ours:?}");
    assert!((0.93..0.97).contains(&ours.coverage), "{ours:?}");
    assert!(ours.pinball < ours.linear_pinball, "{ours:?}");
}

#[test]
fn rows_at_or_after_an_origin_do_not_change_its_forecast() {
    for (method, hosts, rows) in [
        (DEFAULT, 3, 2 * DAY),
        (Method::Linear, 1, DAY),
        (Method::Paper, 1, 100),
    ] {
        let mut original = fleet(hosts, rows + 60);
        original[0][rows + 5..rows + 10].fill(f32::NAN);
        let before = replays(method, &original, 60, |replay| replay.forecasts);
        for origin in [0, 10] {
            let mut changed = original.clone();
            for loads in &mut changed {
                loads[rows + origin..].fill(0.99);
            }
            let after = replays(method, &changed, 60, |replay| replay.forecasts);
            for (before, after) in before.iter().zip(&after) {
                assert!(before[origin].is_some_and(|it| it.learned || method == Method::Linear));
                assert_eq!(before[..=origin], after[..=origin], "{method:?}");
                assert_ne!(before[origin + 1], after[origin + 1], "{method:?}");
            }
        }
    }
}

#[test]
fn awkward_series_get_finite_forecasts_within_capacity() {
    let edited = |edit: fn(usize, f32) -> f32| -> Vec<f32> {
        let loads = generated(9, 2 * DAY).into_iter().enumerate();
        loads.map(|(step, load)| edit(step, load)).collect()
    };
    let awkward = [
        vec![0.4],
        generated(9, 12),
        edited(|_, _| 0.0),
        edited(|_, _| 0.4),
        edited(|_, load| load * 5.0),
        edited(|step, _| (step % 2) as f32),
        edited(|step, load| if step % 200 > 150 { 0.0 } else { load }),
        edited(|step, load| if step % 3 == 0 { f32::NAN } else { load }),
        edited(|step, load| if step > 20 { f32::NAN } else { load }),
        edited(|step, load| if step > 560 { load + 0.4 } else { load }),
    ];
    let check = |forecaster: &Forecaster, fit: &HostFit, history: &History| {
        let Forecast { mean, upper, .. } = forecaster.forecast(fit, history).unwrap();
        for (mean, upper) in mean.into_iter().zip(upper) {
            assert!(
                0.0 <= mean && mean <= upper && upper <= 1.0,
                "{mean} {upper}"
            );
        }
    };
    let (together, fits, histories) = train(&awkward);
    for ((loads, fit), history) in awkward.iter().zip(&fits).zip(&histories) {
        check(&together, fit, history);
        check(&together, &HostFit::default(), history);
        check(&Forecaster::default(), &HostFit::default(), history);
        let (alone, fits, _) = train(&[loads.clone(), loads.clone()]);
        check(&alone, &fits[0], history);
    }
    let (untaught, fits, histories) = train(&[vec![], vec![f32::NAN; 99]]);
    assert_eq!(untaught.forecast(&fits[1], &histories[1]), None);
}

#[test]
fn a_flat_line_stays_flat_and_its_bound_widens_as_less_is_known() {
    let (trained, ..) = train(&fleet(4, 2 * DAY));
    for forecaster in [trained, Forecaster::default()] {
        let margin = |known: usize, gap: usize| {
            let loads = [vec![0.35; known], vec![f32::NAN; gap]].concat();
            let forecast = forecaster
                .forecast(&HostFit::default(), &loads[..].into())
                .unwrap();
            assert!((forecast.mean[5] - 0.35).abs() < 0.01, "{forecast:?}");
            forecast.upper[5] - forecast.mean[5]
        };
        let margins = [
            margin(DAY, 0),
            margin(72, 0),
            margin(12, 0),
            margin(1, 0),
            margin(DAY, 24),
        ];
        assert!(
            margins.is_sorted() && margins[0] < 0.01 && margins[2] > 0.05,
            "{margins:?}"
        );
    }
}

#[test]
fn after_a_level_shift_the_bound_follows_in_a_quarter_of_an_hour_and_the_mean_in_one() {
    let fleet = fleet(4, 3 * DAY);
    let (forecaster, fits, _) = train(&fleet);
    let after = |steps| {
        let loads = [&fleet[0][..], &vec![0.9; steps]].concat();
        forecaster.forecast(&fits[0], &loads[..].into()).unwrap()
    };
    assert!(after(0).upper.iter().all(|&upper| upper < 0.7));
    assert!(after(3).upper.iter().all(|&upper| upper > 0.9));
    assert!(after(12).mean[..4].iter().all(|&mean| mean > 0.8));
}

#[test]
fn training_repeats_exactly_on_any_number_of_threads() {
    // More series than the networks learn from.
    let fleet = fleet(130, 150);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| train(&fleet))
    });
    assert!(one == three && one.0.0.networks.is_some());
}

#[test]
fn a_stored_forecaster_loads_again_unless_it_is_damaged() {
    let (mut forecaster, fits, _) = train(&fleet(2, 2 * DAY));
    let reload = |state: (&Forecaster, &HostFit)| {
        postcard::from_bytes::<(Forecaster, HostFit)>(&postcard::to_stdvec(&state).unwrap()).ok()
    };
    assert_eq!(
        reload((&forecaster, &fits[0])),
        Some((forecaster.clone(), fits[0].clone()))
    );
    let short = postcard::to_stdvec(&Some((vec![0i16; 3], vec![0i16; 3]))).unwrap();
    assert!(postcard::from_bytes::<HostFit>(&short).is_err());
    forecaster.0.networks.as_mut().unwrap().trust.pop();
    assert_eq!(reload((&forecaster, &fits[1])), None);
}

#[test]
fn a_backtest_that_cannot_run_says_why() {
    let loads = generated(0, 200);
    let error = |test_steps, horizon| backtest(DEFAULT, &[&loads], test_steps, horizon, 0).err();
    assert_eq!(error(50, 37), Some(MethodError::Horizon(37)));
    assert!(matches!(error(5, 6), Some(MethodError::ShortTest { .. })));
    assert!(matches!(
        error(150, 6),
        Some(MethodError::ShortTraining { .. })
    ));
}
