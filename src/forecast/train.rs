//! Trains the default forecaster, in time that is bounded for the fleet and small per series.
//!
//! The networks must learn how the linear fits err on data that they have not seen. So every
//! series is refitted as of each earlier day, and a sample uses the last fit before its origin.

use std::array::from_fn;
use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::blend::{Learner, Pass, SHARES, dot};
use super::linear::{Fits, Linear, Moments};
use super::model::{Fleet, Host, LEAST_STRETCH, MOST_STRETCH, Networks};
use super::outlook::{Outlook, Prior, RISE};
use super::series::Series;
use super::{COVERAGE, DAY, Forecaster, HORIZON, History, HostFit, LAGS, Path, mean, quantile};

/// The most series that the fleet's part learns from; a larger fleet is sampled.
const MOST_TEACHERS: usize = 256;
/// With fewer origins than this to learn from, there is no network.
const LEAST_ORIGINS: usize = 500;
const BATCH: usize = 128;
/// The limits of training, which otherwise sees each origin about once.
const BATCHES: Range<usize> = 100..2400;
/// How many batches decide the trust in the mean and the stretch of the margin.
const CHECK_BATCHES: usize = 32;
/// The share of samples that hide their fit and most of their past, to stand for new nodes.
const NEWCOMERS: f64 = 0.08;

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

/// A series with what is needed to forecast from any of its origins as was possible then.
struct Replayed {
    series: Series,
    /// As of 0, 1, … days before its end.
    fits: Vec<Option<Fits>>,
}

impl Replayed {
    fn new(series: Series, days: &[Moments], prior: &Prior, days_back: usize) -> Self {
        let ends = (0..=days.len()).rev().take(days_back.saturating_add(1));
        let fits = ends.map(|end| Fits::after(&days[..end], &prior.linear));
        Self {
            series,
            fits: fits.collect(),
        }
    }

    fn outlook(&self, origin: usize, prior: &Prior) -> Outlook {
        let fits = &self.fits[(self.series.len() - origin).div_ceil(DAY)];
        Outlook::new(self.series.before(origin), fits.as_ref(), prior)
    }
}

/// One origin of one teacher.
#[derive(Clone, Copy)]
struct Origin {
    teacher: u16,
    step: u16,
}

/// The series that the networks learn from.
struct School<'a> {
    teachers: &'a [Replayed],
    prior: &'a Prior,
    random: ChaCha8Rng,
    outlooks: Vec<Outlook>,
    outcomes: Vec<Path>,
    /// By sample, one over how much its series varies, or the wildest series would be all that counts.
    weights: Vec<f32>,
}

impl School<'_> {
    /// The usable origins among the steps that `part` picks from a series' length.
    fn origins(&self, part: impl Fn(usize) -> Range<usize>) -> Vec<Origin> {
        let mut origins = Vec::new();
        for (teacher, Replayed { series, .. }) in (0..).zip(self.teachers) {
            let usable = part(series.len()).filter(|&step| series.outcome(step).is_some());
            origins.extend(usable.map(|step| Origin {
                teacher,
                step: step as u16,
            }));
        }
        origins
    }

    /// Draws the next batch from `origins`, which must not be empty.
    fn draw(&mut self, origins: &[Origin], newcomers: f64) {
        self.outlooks.clear();
        self.outcomes.clear();
        self.weights.clear();
        for _ in 0..BATCH {
            let origin = origins[self.random.random_range(0..origins.len())];
            let (teacher, step) = (
                &self.teachers[origin.teacher as usize],
                origin.step as usize,
            );
            let series = &teacher.series;
            self.outlooks.push(if self.random.random_bool(newcomers) {
                let memory = (DAY as f32).powf(self.random.random_range(0.4..1.1));
                Outlook::new(
                    series.before(step).limited_to(memory as usize),
                    None,
                    self.prior,
                )
            } else {
                teacher.outlook(step, self.prior)
            });
            self.outcomes.extend(series.outcome(step));
            let deviation = series.before(series.len()).deviation(usize::MAX);
            self.weights.push(1.0 / (deviation + 0.01));
        }
    }

    /// Learns from all but the last fifth of each series, checks on that fifth how far the mean
    /// can be trusted, and finishes on everything.
    fn teach(&mut self, attentive: bool) -> Option<Fleet> {
        let split = |len: usize| len.saturating_sub(HORIZON + len / 5);
        let early = self.origins(|len| 0..split(len).saturating_sub(HORIZON));
        let late = self.origins(|len| split(len)..len);
        let all = self.origins(|len| 0..len);
        if early.len() < LEAST_ORIGINS || late.is_empty() {
            return None;
        }
        let batches = (all.len() / BATCH).clamp(BATCHES.start, BATCHES.end);
        let mut mean = Learner::new(RISE + 1, attentive, BATCH, &mut self.random);
        let mut upper = Learner::new(RISE, attentive, BATCH, &mut self.random);
        let (mut pass, mut paths) = (Pass::new(BATCH), vec![[0.0; HORIZON]; BATCH]);
        let mut trust = Vec::new();
        for batch in 0..batches {
            if batch == batches * 2 / 3 {
                trust = self.trust(&mean, &late, &mut pass, &mut paths);
            }
            self.draw(if trust.is_empty() { &early } else { &all }, NEWCOMERS);
            pass.load(&self.outlooks);
            let pace = (1.0 - batch as f32 / batches as f32) * ((batch + 1) as f32 / 20.0).min(1.0);
            for (learner, loss) in [(&mut mean, squared as Slope), (&mut upper, pinball)] {
                learner.blend.shifts(&self.outlooks, &mut pass, &mut paths);
                for (sample, path) in paths.iter_mut().enumerate() {
                    let slope = loss(&self.outlooks[sample], path, &self.outcomes[sample]);
                    *path = from_fn(|step| slope[step] * emphasis(step) * self.weights[sample]);
                }
                learner.learn(&self.outlooks, &pass, &paths, pace);
            }
        }
        let mut fleet = Fleet {
            prior: self.prior.clone(),
            networks: Some(Networks {
                mean: mean.blend,
                upper: upper.blend,
                trust,
                stretch: vec![1.0; HORIZON],
            }),
        };
        fleet.networks.as_mut()?.stretch = self.stretch(&fleet, &late);
        Some(fleet)
    }

    /// By step, the least-squares factor on the shifts at `unseen` origins, within 0 and 1.
    fn trust(
        &mut self,
        mean: &Learner,
        unseen: &[Origin],
        pass: &mut Pass,
        shifts: &mut [Path],
    ) -> Vec<f32> {
        let (mut gain, mut size) = ([0.0; HORIZON], [0.0; HORIZON]);
        for _ in 0..CHECK_BATCHES {
            self.draw(unseen, 0.0);
            pass.load(&self.outlooks);
            mean.blend.shifts(&self.outlooks, pass, shifts);
            for ((outlook, outcome), shift) in
                self.outlooks.iter().zip(&self.outcomes).zip(&*shifts)
            {
                for step in 0..HORIZON {
                    gain[step] += shift[step] * (outcome[step] - outlook.base[step]);
                    size[step] += shift[step] * shift[step];
                }
            }
        }
        let factors = SHARES.map(|knot| dot(&knot, &gain) / (dot(&knot, &size) + 1e-12));
        between_knots(factors, 0.0, 1.0)
    }

    /// By step, the factor that makes the margin cover its share of the loads after `origins`.
    fn stretch(&mut self, fleet: &Fleet, origins: &[Origin]) -> Vec<f32> {
        let mut excesses = Vec::new();
        for _ in 0..CHECK_BATCHES {
            self.draw(origins, 0.0);
            excesses.extend(excess(fleet, &self.outlooks, &self.outcomes));
        }
        let needed: Path = from_fn(|step| {
            let mut column: Vec<f32> = excesses.iter().map(|excess| excess[step]).collect();
            quantile(&mut column, COVERAGE).unwrap_or(1.0)
        });
        let factors = SHARES.map(|knot| dot(&knot, &needed) / knot.iter().sum::<f32>());
        between_knots(factors, LEAST_STRETCH, MOST_STRETCH)
    }
}

fn between_knots(factors: [f32; SHARES.len()], least: f32, most: f32) -> Vec<f32> {
    let at = |step: usize| {
        SHARES
            .iter()
            .zip(factors)
            .map(move |(knot, f)| knot[step] * f)
    };
    (0..HORIZON)
        .map(|step| at(step).sum::<f32>().clamp(least, most))
        .collect()
}

/// A loss's slope by the shift, given the outlook, the shift and the outcome.
type Slope = fn(&Outlook, &Path, &Path) -> Path;

fn squared(outlook: &Outlook, shift: &Path, outcome: &Path) -> Path {
    from_fn(|step| outlook.base[step] + shift[step] - outcome[step])
}

fn pinball(outlook: &Outlook, shift: &Path, outcome: &Path) -> Path {
    let margin = outlook.plain_margin();
    from_fn(|step| {
        let covered = outcome[step] <= outlook.base[step] + margin[step] + shift[step];
        f32::from(covered) - COVERAGE
    })
}

/// The first half hour counts three times: its errors are small, and placement leans on it.
fn emphasis(step: usize) -> f32 {
    if step < 6 { 3.0 } else { 1.0 }
}

/// By how many margins each outcome lay above its mean.
fn excess(fleet: &Fleet, outlooks: &[Outlook], outcomes: &[Path]) -> Vec<Path> {
    let estimates = fleet.estimate(outlooks).into_iter().zip(outcomes);
    estimates
        .map(|(at, outcome)| from_fn(|step| (outcome[step] - at.mean[step]) / at.margin[step]))
        .collect()
}

/// Days of its own errors that a series' margin is checked against.
const CHECK_DAYS: usize = 3;

/// A series' latest fits, and the stretch that its own errors ask for. Three days hold few
/// independent errors, so the stretch goes only part of the way.
fn fit_host(host: &Replayed, fleet: &Fleet) -> HostFit {
    let len = host.series.len();
    // A stride of 13 meets every phase of a job that runs each hour.
    let origins = (len.saturating_sub(CHECK_DAYS * DAY).max(LAGS)..len).step_by(13);
    let (outlooks, outcomes): (Vec<_>, Vec<Path>) = origins
        .filter_map(|origin| Some((origin, host.series.outcome(origin)?)))
        .map(|(origin, outcome)| (host.outlook(origin, &fleet.prior), outcome))
        .unzip();
    let mut excesses = excess(fleet, &outlooks, &outcomes);
    let needed = quantile(excesses.as_flattened_mut(), COVERAGE).unwrap_or(1.0);
    let evidence = outlooks.len() as f32 / (outlooks.len() as f32 + 64.0);
    let stretch = 1.0 + (needed.clamp(LEAST_STRETCH, MOST_STRETCH) - 1.0) * evidence;
    HostFit(Host {
        fits: host.fits[0].clone(),
        stretch,
    })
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
        let summarise = |history: &History| {
            let series = Series::new(history.whole());
            let days = Moments::daily(&series);
            (series, days)
        };
        let mut chosen: Vec<usize> = (0..histories.len()).collect();
        chosen.shuffle(&mut random);
        let chosen: Vec<usize> = (chosen.into_iter())
            .filter(|&index| histories[index].steps() >= LAGS + HORIZON)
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
            .map(|(series, days)| Replayed::new(series, &days, &prior, usize::MAX))
            .collect();

        let mut school = School {
            teachers: &teachers,
            prior: &prior,
            random,
            outlooks: Vec::new(),
            outcomes: Vec::new(),
            weights: Vec::new(),
        };
        let taught =
            (ablation != Ablation::NoNetwork).then(|| school.teach(ablation == Ablation::None));
        let fleet = taught.flatten().unwrap_or(Fleet {
            prior,
            networks: None,
        });

        let fit = |(index, history): (usize, &&History)| {
            if let Some(teacher) = chosen.iter().position(|&chosen| chosen == index) {
                return fit_host(&teachers[teacher], &fleet);
            }
            let (series, days) = summarise(history);
            fit_host(
                &Replayed::new(series, &days, &fleet.prior, CHECK_DAYS),
                &fleet,
            )
        };
        let fits = histories.par_iter().enumerate().map(fit).collect();
        (Self(fleet), fits)
    }
}
