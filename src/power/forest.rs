//! The default model's trees: each grown on its own draw of time blocks, then all cut back to the
//! size at which their average best predicts the blocks that each did not see.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::tree::{Grid, Grown, Growth, Tree};
use crate::numeric::{mean, root_mean_square};

/// A tree sees no more rows than this. With more data, the trees differ more instead.
const MOST_ROWS: usize = 50_000;
/// The sizes tried, as the least gain of a split over the targets' total sum of squares.
const CUTS: [f64; 8] = [f64::INFINITY, 1e-2, 2e-3, 5e-4, 1e-4, 3e-5, 1e-5, 1e-6];
const MOST_ROWS_TO_VALIDATE: usize = 20_000;

/// Grows `count` trees. `value(row, input)` is what the grid was made from.
pub fn grow(
    grid: &Grid,
    targets: &[f64],
    value: impl Fn(usize, usize) -> f64 + Sync,
    count: usize,
    seed: u64,
) -> Vec<Tree> {
    let block = targets.len().div_ceil(400);
    let blocks = targets.len().div_ceil(block);
    let seen = (blocks as f64 * 0.7).ceil() as usize;
    let thinning = (seen * block).div_ceil(MOST_ROWS);
    let rows = seen * block / thinning;
    let centre = mean(targets.iter().copied());
    let spread = root_mean_square(targets.iter().map(|target| target - centre));
    let cuts = CUTS.map(|cut| cut * (rows as f64 * spread * spread).max(1e-3));
    let growth = Growth {
        least_leaf: (rows / 1000).max(8),
        least_gain: cuts[CUTS.len() - 1],
        shrinkage: 10.0,
        tried_inputs: 0.6,
        clamp: true,
    };
    let member = |index: usize| {
        let seed = seed.wrapping_mul(1024).wrapping_add(index as u64);
        let mut is_seen: Vec<bool> = (0..blocks).map(|block| block < seen).collect();
        is_seen.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let rows = (0..targets.len()).filter(|row| is_seen[row / block]);
        let rows = rows.skip(index % thinning).step_by(thinning);
        let tree = growth.grow(grid, rows.map(|row| row as u32).collect(), seed);
        (tree, is_seen)
    };
    let members: Vec<(Grown, Vec<bool>)> = (0..count).into_par_iter().map(member).collect();

    let misses = |row: usize| {
        let (mut sums, mut judges) = ([0.0; CUTS.len()], 0.0);
        for (tree, _) in members.iter().filter(|(_, is_seen)| !is_seen[row / block]) {
            add_predictions(tree, &cuts, |input| value(row, input), &mut sums);
            judges += 1.0;
        }
        (judges > 0.0).then(|| sums.map(|sum| (sum / judges - targets[row]).powi(2)))
    };
    let every = targets.len().div_ceil(MOST_ROWS_TO_VALIDATE);
    let held_out = (0..targets.len()).into_par_iter().step_by(every);
    let misses: Vec<_> = held_out.with_min_len(1024).filter_map(misses).collect();
    let errors: [f64; CUTS.len()] =
        std::array::from_fn(|size| misses.iter().map(|row| row[size]).sum());
    let best = (0..CUTS.len()).min_by(|&a, &b| errors[a].total_cmp(&errors[b]));
    let cut = cuts[best.unwrap_or(0)];
    members.into_iter().map(|(tree, _)| tree.cut(cut)).collect()
}

/// Adds what `tree` predicts when cut at each of `cuts`, which fall.
fn add_predictions(tree: &Grown, cuts: &[f64], value: impl Fn(usize) -> f64, sums: &mut [f64]) {
    let mut node = tree;
    for (&cut, sum) in cuts.iter().zip(sums) {
        while let Some(fork) = node.fork.as_ref().filter(|fork| fork.gain > cut) {
            node = &fork.children[usize::from(value(fork.input) > fork.threshold)];
        }
        *sum += node.fit.predict(&value);
    }
}
