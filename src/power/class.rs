//! What has been learned about one hardware class: trees for the loads that were seen, and a curve
//! that carries on where they end.

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::model::{Model, Rates};
use super::samples::{Load, Samples, lay_out, total_cpu};
use crate::numeric::dot;
use crate::units::{Cores, Watts};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct ClassModel(Parts);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Parts {
    trees: Model,
    curve: Curve,
    threads: Cores,
    /// The least and the most CPU that a host used in training.
    cpu_seen: (f64, f64),
    /// The largest value of each column in training.
    largest: Vec<f64>,
}

impl ClassModel {
    pub(super) fn new(trees: Model, curve: Curve, threads: Cores, samples: &Samples) -> Self {
        let (mut cpu_seen, mut largest) = ((f64::MAX, 0.0_f64), vec![0.0; samples.columns.len()]);
        for row in (0..samples.len()).map(|row| samples.row(row)) {
            let cpu = total_cpu(&samples.columns, row);
            cpu_seen = (cpu_seen.0.min(cpu), cpu_seen.1.max(cpu));
            for (most, value) in largest.iter_mut().zip(row) {
                *most = value.max(*most);
            }
        }
        Self(Parts {
            trees,
            curve,
            threads,
            cpu_seen,
            largest,
        })
    }

    /// The curve of a typical node of the class.
    pub fn curve(&self) -> &Curve {
        &self.0.curve
    }

    pub(super) fn trees(&self) -> &Model {
        &self.0.trees
    }

    /// How far a host that uses `cpu` is outside the loads seen, as a fraction of its threads.
    pub(super) fn novelty(&self, cpu: Cores) -> f64 {
        let (least, most) = self.0.cpu_seen;
        (least - cpu.0).max(cpu.0 - most).max(0.0) / self.0.threads.0
    }

    /// What a typical node draws above idle.
    pub(super) fn above_idle(&self, load: &Load) -> Watts {
        let row = lay_out(self.trees().columns(), load.parts());
        let (rates, unknown) = self.rates(&row, load.cpu());
        let unknown_cpu = load.cpu().0 - total_cpu(self.trees().columns(), &row);
        Watts(rates.base + dot(&rates.weights, &row) + unknown * unknown_cpu.max(0.0))
    }

    /// The rates at `row` on a host that uses `cpu` in all, and the watts per core of VM types that
    /// have no column. CPU that the trees have no evidence for is priced by the curve.
    pub(super) fn rates(&self, row: &[f64], cpu: Cores) -> (Rates, f64) {
        let Parts {
            trees,
            curve,
            threads,
            cpu_seen: (least, most),
            largest,
        } = &self.0;
        let rise = |cpu: f64| (curve.at(cpu / threads.0) - curve.idle()).0;
        let columns = trees.columns();
        let cpu_columns = || (0..columns.len()).filter(|&i| columns[i].is_cpu());
        let familiar: f64 = cpu_columns().map(|i| row[i].min(largest[i])).sum();
        let covered = familiar.min(*most);
        let beyond = cpu.0 - covered;
        let per_core = if beyond > 1e-9 {
            (rise(cpu.0) - rise(covered)) / beyond
        } else {
            0.0
        };
        // The trees are asked at the nearest load that they saw, and answer for `covered` cores.
        let nearest = covered.max(*least);
        let trust = if rise(nearest) > 0.0 {
            rise(covered) / rise(nearest)
        } else {
            1.0
        };
        let mut asked = row.to_vec();
        for i in cpu_columns() {
            asked[i] = row[i].min(largest[i]) * (nearest / familiar.max(1e-12));
        }
        let mut rates = trees.rates(&asked);
        rates.base *= trust;
        rates.weights.iter_mut().for_each(|weight| *weight *= trust);
        for i in cpu_columns().filter(|&i| row[i] > 0.0) {
            let uncovered = (row[i] - asked[i] * covered / nearest.max(1e-12)).max(0.0);
            rates.weights[i] = (rates.weights[i] * asked[i] + per_core * uncovered) / row[i];
        }
        (rates, per_core)
    }
}

impl TryFrom<Parts> for ClassModel {
    type Error = &'static str;

    fn try_from(parts: Parts) -> Result<Self, Self::Error> {
        let ends = [parts.cpu_seen.0, parts.cpu_seen.1, parts.threads.0];
        let is_sound = parts.largest.len() == parts.trees.columns().len()
            && parts.threads.0 > 0.0
            && (parts.largest.iter().chain(&ends)).all(|value| (0.0..=f64::MAX).contains(value));
        is_sound
            .then_some(Self(parts))
            .ok_or("the power model is damaged: its ranges do not fit its columns")
    }
}
