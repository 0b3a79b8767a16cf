//! Trains the default forecaster, in time that is bounded for the fleet and small per series.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::linear::{Fits, Linear, Moments};
use super::model::Fleet;
use super::outlook::Prior;
use super::school::{School, Teacher};
use super::series::Series;
use super::{Forecaster, HORIZON, History, HostFit, LAGS, mean};

/// The most series that the fleet's part learns from; a larger fleet is sampled. With full
/// histories they hold all the origins that training has time for, in about 60 MiB.
const MOST_TEACHERS: usize = 128;

/// How much of the default forecaster is used, to measure what each part is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ablation {
    /// All of it.
    None,
    /// The same moves through gates that are learned but constant: no hidden layer.
    FixedGates,
    /// The series' slow linear fit alone.
    NoNetwork,
}

fn summarise(history: &History) -> (Series, Vec<Moments>) {
    let series = Series::new(history.whole());
    let days = Moments::daily(&series);
    (series, days)
}

impl Forecaster {
    /// Learns from `histories` on rayon's current pool, and returns a fit for each, in order. The
    /// result depends on the seed, and not on the number of threads.
    pub fn train(histories: &[&History], seed: u64) -> (Self, Vec<HostFit>) {
        Self::train_without(Ablation::None, histories, seed)
    }

    pub(super) fn train_without(
        ablation: Ablation,
        histories: &[&History],
        seed: u64,
    ) -> (Self, Vec<HostFit>) {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut order: Vec<usize> = (0..histories.len()).collect();
        order.shuffle(&mut random);
        let long_enough = |&index: &usize| histories[index].steps() >= LAGS + HORIZON;
        let chosen: Vec<_> = order
            .into_iter()
            .filter(long_enough)
            .take(MOST_TEACHERS)
            .collect();

        let summaries: Vec<_> = chosen
            .par_iter()
            .map(|&index| summarise(histories[index]))
            .collect();
        let levels: Vec<f32> = (summaries.iter())
            .map(|(series, _)| series.before(series.len()).mean(0..usize::MAX))
            .collect();
        let prior = Prior {
            linear: Linear::pooled(summaries.iter().map(|(_, days)| days.as_slice())),
            level: (!levels.is_empty()).then(|| mean(&levels)),
        };
        let teachers: Vec<_> = (summaries.into_par_iter())
            .map(|(series, days)| Teacher::new(series, &days, &prior))
            .collect();

        let teach = || match ablation {
            Ablation::NoNetwork => None,
            _ => School::new(&teachers, &prior, random).teach(ablation == Ablation::None),
        };
        let fit = |(index, history): (usize, &&History)| {
            HostFit(match chosen.iter().position(|&chosen| chosen == index) {
                Some(teacher) => teachers[teacher].latest_fits(),
                None => Fits::after(&summarise(history).1, &prior.linear),
            })
        };
        let (networks, fits) = rayon::join(teach, || {
            histories.par_iter().enumerate().map(fit).collect()
        });
        (Self(Fleet { prior, networks }), fits)
    }
}
