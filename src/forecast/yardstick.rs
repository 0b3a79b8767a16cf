//! The `linear` yardstick, and the fixed margin that it and the paper's network are given.

use std::array::from_fn;

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};

use super::series::Series;
use super::{COVERAGE, HORIZON, LAGS, Path, quantile};

/// Plain least squares from [`LAGS`] loads and a constant straight to each step.
pub struct Yardstick(Mat<f64>);

impl Yardstick {
    /// `None` if `series` has fewer usable origins than the fit has weights.
    pub fn fit(series: &Series) -> Option<Self> {
        let (lags, outcomes) = examples(series, 1);
        if lags.len() <= LAGS {
            return None;
        }
        let terms = terms(&lags);
        let targets = Mat::from_fn(lags.len(), HORIZON, |row, step| {
            f64::from(outcomes[row][step])
        });
        let mut gram = terms.transpose() * &terms;
        // Only so that a flat series has a solution.
        for term in 0..=LAGS {
            gram[(term, term)] += 1e-8;
        }
        let mut weights = terms.transpose() * &targets;
        gram.llt(Side::Lower).ok()?.solve_in_place(&mut weights);
        Some(Self(weights))
    }

    pub fn forecast(&self, lags: &[[f32; LAGS]]) -> Vec<Path> {
        let paths = terms(lags) * &self.0;
        let path = |row| from_fn(|step| (paths[(row, step)] as f32).clamp(0.0, 1.0));
        (0..lags.len()).map(path).collect()
    }
}

fn terms(lags: &[[f32; LAGS]]) -> Mat<f64> {
    Mat::from_fn(lags.len(), LAGS + 1, |row, term| {
        lags[row].get(term).map_or(1.0, |&load| f64::from(load))
    })
}

/// The lags and the outcome at every `stride`th usable origin.
fn examples(series: &Series, stride: usize) -> (Vec<[f32; LAGS]>, Vec<Path>) {
    let usable = (0..series.len()).filter_map(|origin| Some((origin, series.outcome(origin)?)));
    (usable.step_by(stride))
        .map(|(origin, outcome)| (series.before(origin).lags(), outcome))
        .unzip()
}

/// By step, the 95th percentile of what `forecast` misses by on `series`, from at most `origins`.
pub fn fixed_margin(
    series: &Series,
    origins: usize,
    forecast: impl Fn(&[[f32; LAGS]]) -> Vec<Path>,
) -> Path {
    let (lags, outcomes) = examples(series, series.len().div_ceil(origins).max(1));
    let paths = forecast(&lags);
    from_fn(|step| {
        let pairs = outcomes.iter().zip(&paths);
        let mut misses: Vec<f32> = pairs
            .map(|(outcome, path)| outcome[step] - path[step])
            .collect();
        quantile(&mut misses, COVERAGE).map_or(1.0, |margin| margin.max(0.0))
    })
}
