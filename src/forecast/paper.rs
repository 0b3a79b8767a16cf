//! The MLMVN of Aizenberg and Qazi: one network per series, from 24 lags to the next load.
//!
//! A load `x` enters as `exp(ix)` and the forecast is the output's angle. Errors pass backwards
//! without derivatives, as `δₕ = Σⱼ δⱼ / wⱼₕ / n`. With one output that makes every neuron's error
//! a fixed multiple of the output's, so one least-squares solve serves a whole layer, exactly.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{
    LltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::linalg::cholesky::llt::solve::solve_in_place;
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Par, Spec};
use num_complex::Complex32;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::neuron::{Activity, Matrix, TINY};
use super::{HORIZON, LAGS, Path};

/// The paper's hidden layers and number of iterations.
pub const HIDDEN: [usize; 2] = [32, 64];
pub const ITERATIONS: usize = 150;
/// Per sample. Inputs span one radian, so they are nearly collinear. The ridge damps a correction
/// and not the weights, so later iterations make up for what it holds back.
const RIDGE: f32 = 1e-5;
const ONE: Complex32 = Complex32::ONE;

/// How errors become corrections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learning {
    /// By least squares over all samples at once.
    Batch,
    /// After each sample, at the rate `1/n`.
    PerSample,
}

pub struct Network {
    /// First to last, each with a row per neuron and the bias in its first column.
    layers: Vec<Matrix>,
}

/// The buffers of one layer in training.
struct Workspace {
    activity: Activity,
    /// Each neuron's error as a multiple of the output's.
    blame: Matrix,
    /// The Cholesky factor of the signals' Gram matrix.
    factor: Matrix,
    /// The conjugate of the correction that a blame of 1 gets.
    correction: Matrix,
}

struct Trainer {
    learning: Learning,
    inputs: Matrix,
    targets: Matrix,
    errors: Matrix,
    layers: Vec<Workspace>,
    scratch: MemBuffer,
}

fn encode(load: f32) -> Complex32 {
    Complex32::cis(load)
}

impl Network {
    /// Learns from `examples`, each [`LAGS`] loads and the one that followed.
    pub fn train(
        examples: &[&[f32]],
        hidden: &[usize],
        iterations: usize,
        learning: Learning,
        seed: u64,
    ) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let sizes = [&[LAGS], hidden, &[1]].concat();
        let layer = |sizes: &[usize]| {
            let mut weights = Matrix::zeros(sizes[1], sizes[0] + 1);
            weights
                .parts_mut()
                .fill_with(|| random.random_range(-0.5..0.5));
            weights
        };
        let mut network = Self {
            layers: sizes.windows(2).map(layer).collect(),
        };
        match learning {
            Learning::Batch => {
                let mut trainer = Trainer::new(&network, learning, examples.len());
                trainer.load(&network, examples);
                for iteration in 0..iterations {
                    trainer.correct(&mut network, iteration == 0);
                }
            }
            Learning::PerSample => {
                let mut trainer = Trainer::new(&network, learning, 1);
                for example in examples.iter().cycle().take(iterations * examples.len()) {
                    trainer.load(&network, &[example]);
                    trainer.correct(&mut network, true);
                }
            }
        }
        network
    }

    /// The horizon after each of `lags`, by feeding forecasts back in.
    pub fn forecast(&self, lags: &[[f32; LAGS]]) -> Vec<Path> {
        let mut inputs = Matrix::signals(LAGS, lags.len());
        for (column, lags) in inputs.columns_mut().zip(lags) {
            column[1..].copy_from_slice(&lags.map(encode));
        }
        let activity = |weights: &Matrix| Activity::new(weights.rows(), lags.len());
        let mut layers: Vec<_> = self.layers.iter().map(activity).collect();
        let mut paths = vec![[0.0; HORIZON]; lags.len()];
        for step in 0..HORIZON {
            let outputs = self.fire(&inputs, layers.iter_mut());
            for (path, output) in paths.iter_mut().zip(outputs.columns()) {
                // In this order, `max` also turns the NaN of a network that diverged into 0.
                path[step] = output[1].arg().max(0.0).clamp(0.0, 1.0);
            }
            for (column, path) in inputs.columns_mut().zip(&paths) {
                column.copy_within(2.., 1);
                column[LAGS] = encode(path[step]);
            }
        }
        paths
    }

    fn fire<'a>(
        &self,
        inputs: &'a Matrix,
        layers: impl Iterator<Item = &'a mut Activity>,
    ) -> &'a Matrix {
        layers
            .zip(&self.layers)
            .fold(inputs, |signals, (activity, weights)| {
                activity.fire(weights, signals);
                &activity.outputs
            })
    }
}

impl Trainer {
    fn new(network: &Network, learning: Learning, samples: usize) -> Self {
        let workspace = |weights: &Matrix| Workspace {
            activity: Activity::new(weights.rows(), samples),
            blame: Matrix::zeros(weights.rows(), 1),
            factor: Matrix::zeros(weights.width(), weights.width()),
            correction: Matrix::zeros(weights.width(), 1),
        };
        let widest = network.layers.iter().map(Matrix::width).fold(1, usize::max);
        let scratch = cholesky_in_place_scratch::<Complex32>(widest, Par::Seq, Spec::default());
        Self {
            learning,
            inputs: Matrix::signals(LAGS, samples),
            targets: Matrix::zeros(samples, 1),
            errors: Matrix::zeros(samples, 1),
            layers: network.layers.iter().map(workspace).collect(),
            scratch: MemBuffer::new(scratch),
        }
    }

    fn load(&mut self, network: &Network, examples: &[&[f32]]) {
        let slots = self.inputs.columns_mut().zip(self.targets.values_mut());
        for ((column, target), example) in slots.zip(examples) {
            for (signal, load) in column[1..].iter_mut().zip(*example) {
                *signal = encode(*load);
            }
            *target = encode(example[LAGS]);
        }
        network.fire(
            &self.inputs,
            self.layers.iter_mut().map(|layer| &mut layer.activity),
        );
    }

    /// Sets each layer's blame, from the last to the first.
    fn pass_blame(&mut self, network: &Network) {
        let last = self.layers.len() - 1;
        self.layers[last].blame.values_mut()[0] = ONE / network.layers[last].width() as f32;
        for index in (0..last).rev() {
            let (earlier, later) = self.layers.split_at_mut(index + 1);
            let (own, next) = (earlier[index].blame.values_mut(), later[0].blame.values());
            for (blame, weights) in own
                .iter_mut()
                .zip(network.layers[index + 1].columns().skip(1))
            {
                let shares = (next.iter().zip(weights))
                    .map(|(error, weight)| error * weight.conj() / (weight.norm_sqr() + TINY));
                *blame = shares.sum::<Complex32>() / network.layers[index].width() as f32;
            }
        }
    }

    /// One iteration, which leaves every layer's activity up to date.
    fn correct(&mut self, network: &mut Network, new_inputs: bool) {
        self.pass_blame(network);
        let last = self.layers.len() - 1;
        let outputs = self.layers[last].activity.outputs.columns();
        set_errors(
            &mut self.errors,
            &self.targets,
            outputs.map(|column| column[1]),
        );
        let mut signals = &self.inputs;
        for (index, (layer, weights)) in self.layers.iter_mut().zip(&mut network.layers).enumerate()
        {
            if index == last && self.learning == Learning::Batch {
                // The output layer aims its sum, as the corrected layers now drive it, at the target.
                layer.activity.fire(weights, signals);
                let sums = layer.activity.sums.values().iter().copied();
                set_errors(&mut self.errors, &self.targets, sums);
                layer.blame.values_mut()[0] = ONE;
            }
            let rate = match self.learning {
                Learning::Batch => ONE,
                Learning::PerSample => ONE / weights.width() as f32,
            };
            let (correction, errors) = (layer.correction.view_mut(), self.errors.view());
            matmul(
                correction,
                Accum::Replace,
                signals.view(),
                errors,
                rate,
                Par::Seq,
            );
            if self.learning == Learning::Batch {
                let stack = MemStack::new(&mut self.scratch);
                if index > 0 || new_inputs {
                    factorise(&mut layer.factor, signals, stack);
                }
                solve_in_place(
                    layer.factor.view(),
                    layer.correction.view_mut(),
                    Par::Seq,
                    stack,
                );
            }
            let (blame, correction) = (layer.blame.view(), layer.correction.view().adjoint());
            matmul(
                weights.view_mut(),
                Accum::Add,
                blame,
                correction,
                ONE,
                Par::Seq,
            );
            layer.activity.fire(weights, signals);
            signals = &layer.activity.outputs;
        }
    }
}

/// Conjugated, as the normal equations `X Xᴴ ū = X δ̄` want them.
fn set_errors(errors: &mut Matrix, targets: &Matrix, actual: impl Iterator<Item = Complex32>) {
    for ((error, target), actual) in errors
        .values_mut()
        .iter_mut()
        .zip(targets.values())
        .zip(actual)
    {
        *error = (target - actual).conj();
    }
}

/// Factorises `X Xᴴ + λI`, raising λ if rounding has left the matrix indefinite.
fn factorise(factor: &mut Matrix, signals: &Matrix, stack: &mut MemStack) {
    let (whole, lower) = (BlockStructure::Rectangular, BlockStructure::TriangularLower);
    let (left, right) = (signals.view(), signals.view().adjoint());
    for boost in [1.0, 1e1, 1e2, 1e4] {
        let mut gram = factor.view_mut();
        triangular::matmul(
            &mut gram,
            lower,
            Accum::Replace,
            left,
            whole,
            right,
            whole,
            ONE,
            Par::Seq,
        );
        for index in 0..signals.rows() {
            gram[(index, index)] += boost * RIDGE * signals.width() as f32;
        }
        if cholesky_in_place(
            gram,
            LltRegularization::default(),
            Par::Seq,
            stack,
            Spec::default(),
        )
        .is_ok()
        {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_on_a_wave(hidden: &[usize], iterations: usize, learning: Learning) -> f32 {
        let wave: Vec<f32> = (0..400)
            .map(|step| 0.5 + 0.3 * (step as f32 * 0.37).sin())
            .collect();
        let examples: Vec<_> = wave[..300].windows(LAGS + 1).collect();
        let network = Network::train(&examples, hidden, iterations, learning, 1);
        let path = network.forecast(&[*wave[320..].first_chunk().unwrap()])[0];
        let errors = path[..6].iter().zip(&wave[320 + LAGS..]);
        errors
            .map(|(ours, truth)| (ours - truth).abs())
            .fold(0.0, f32::max)
    }

    #[test]
    fn least_squares_learns_a_wave_through_any_number_of_hidden_layers() {
        for hidden in [&[][..], &[8], &HIDDEN, &[8, 8, 8]] {
            assert!(error_on_a_wave(hidden, 0, Learning::Batch) > 0.1);
            let error = error_on_a_wave(hidden, 10, Learning::Batch);
            assert!(error < 0.02, "{hidden:?}: {error}");
        }
    }

    #[test]
    fn error_correction_learns_it_too() {
        let error = error_on_a_wave(&[8], 40, Learning::PerSample);
        assert!(error < 0.1, "{error}");
    }
}
