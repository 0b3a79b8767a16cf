//! Teaches and calibrates the fleet's two networks, one for the mean and one for the bound.
//!
//! They must learn how the linear fits err on data that those have not seen. So every series is
//! refitted as of each earlier day, and a sample uses the last fit before its origin.

use std::array::from_fn;
use std::ops::Range;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::blend::{Blend, Learner, Pass, SHARES, dot};
use super::linear::{Fits, Moments};
use super::model::{MOST_STRETCH, Networks};
use super::outlook::{Outlook, Prior, RISE};
use super::series::Series;
use super::{COVERAGE, DAY, HORIZON, Path, quantile};

/// With fewer origins than this to learn from, there is no network.
const LEAST_ORIGINS: usize = 500;
const BATCH: usize = 128;
/// Neighbouring origins tell much the same, so training draws only this share of them.
const DRAWN: f32 = 0.6;
/// The limits of training, in batches.
const BATCHES: Range<usize> = 200..2400;
/// How many batches decide the trust in the mean, and the stretch of the margin.
const CHECK_BATCHES: usize = 48;
/// The share of samples that hide their fit and most of their past, to stand for new nodes.
const NEWCOMERS: f64 = 0.08;
/// The age, in steps, at which a sample counts half.
const HALF_LIFE: f32 = 7.0 * DAY as f32;
/// An error beyond this many spreads pulls no harder: an outage is not a pattern.
const OUTLIER: f32 = 5.0;

/// A series with what is needed to forecast from any of its origins as was possible then.
pub struct Teacher {
    series: Series,
    /// As of 0, 1, … days before its end.
    fits: Vec<Option<Fits>>,
    /// One over how much it varies, or the wildest series would be all that counts.
    weight: f32,
}

impl Teacher {
    pub fn new(series: Series, days: &[Moments], prior: &Prior) -> Self {
        let fits = (0..=days.len())
            .rev()
            .map(|end| Fits::after(&days[..end], &prior.linear));
        Self {
            weight: 1.0 / (series.before(series.len()).deviation(usize::MAX) + 0.01),
            fits: fits.collect(),
            series,
        }
    }

    pub fn latest_fits(&self) -> Option<Fits> {
        self.fits[0].clone()
    }
}

/// One origin of one teacher.
#[derive(Clone, Copy)]
struct Origin {
    teacher: u16,
    step: u16,
}

pub struct School<'a> {
    teachers: &'a [Teacher],
    prior: &'a Prior,
    random: ChaCha8Rng,
    // The present batch.
    outlooks: Vec<Outlook>,
    outcomes: Vec<&'a Path>,
    weights: Vec<f32>,
    pass: Pass,
    paths: Vec<Path>,
}

impl<'a> School<'a> {
    pub fn new(teachers: &'a [Teacher], prior: &'a Prior, random: ChaCha8Rng) -> Self {
        Self {
            teachers,
            prior,
            random,
            outlooks: Vec::new(),
            outcomes: Vec::new(),
            weights: Vec::new(),
            pass: Pass::new(BATCH),
            paths: vec![[0.0; HORIZON]; BATCH],
        }
    }

    /// Learns from all but the last fifth of each series, checks on that fifth how far the mean
    /// can be trusted, and finishes on everything. `None` if there is too little to learn from.
    pub fn teach(mut self, attentive: bool) -> Option<Networks> {
        let split = |len: usize| len.saturating_sub(HORIZON + len / 5);
        let early = self.origins(|len| 0..split(len).saturating_sub(HORIZON));
        let late = self.origins(|len| split(len)..len);
        let all = self.origins(|len| 0..len);
        if early.len() < LEAST_ORIGINS || late.is_empty() {
            return None;
        }
        let batches =
            ((all.len() as f32 * DRAWN) as usize / BATCH).clamp(BATCHES.start, BATCHES.end);
        let mut mean = Learner::new(RISE + 1, attentive, BATCH, &mut self.random);
        let mut upper = Learner::new(RISE, attentive, BATCH, &mut self.random);
        let mut trust = Vec::new();
        for batch in 0..batches {
            if batch == batches * 2 / 3 {
                trust = self.trust(&mean.blend, &late);
            }
            self.draw(if trust.is_empty() { &early } else { &all }, NEWCOMERS);
            let pace = (1.0 - batch as f32 / batches as f32) * ((batch + 1) as f32 / 20.0).min(1.0);
            self.lesson(&mut mean, huber, pace);
            self.lesson(&mut upper, pinball, pace);
        }
        let mut networks = Networks {
            mean: mean.blend,
            upper: upper.blend,
            trust,
            stretch: vec![1.0; HORIZON],
        };
        networks.stretch = self.stretch(&networks, &all);
        Some(networks)
    }

    /// The usable origins among the steps that `part` picks from a series' length.
    fn origins(&self, part: impl Fn(usize) -> Range<usize>) -> Vec<Origin> {
        let mut origins = Vec::new();
        for (teacher, Teacher { series, .. }) in (0..).zip(self.teachers) {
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
            let (past, age) = (teacher.series.before(step), teacher.series.len() - step);
            self.outlooks.push(if self.random.random_bool(newcomers) {
                // From 50 minutes to 2 days, evenly on a log scale.
                let memory = (DAY as f32).powf(self.random.random_range(0.4..1.12));
                Outlook::new(past.limited_to(memory as usize), None, self.prior)
            } else {
                Outlook::new(past, teacher.fits[age.div_ceil(DAY)].as_ref(), self.prior)
            });
            self.outcomes.extend(teacher.series.outcome(step));
            self.weights
                .push(teacher.weight * (-(age as f32) / HALF_LIFE).exp2());
        }
        self.pass.load(&self.outlooks);
    }

    /// One step down a loss, whose `slope` by the shift takes an outlook, its shift and its outcome.
    fn lesson(
        &mut self,
        learner: &mut Learner,
        slope: impl Fn(&Outlook, &Path, &Path) -> Path,
        pace: f32,
    ) {
        learner
            .blend
            .shifts(&self.outlooks, &mut self.pass, &mut self.paths);
        for (sample, path) in self.paths.iter_mut().enumerate() {
            *path = slope(&self.outlooks[sample], path, self.outcomes[sample]);
            for (step, slope) in path.iter_mut().enumerate() {
                // The first half hour counts thrice: its errors are small, and matter most.
                *slope *= self.weights[sample] * if step < 6 { 3.0 } else { 1.0 };
            }
        }
        learner.learn(&self.outlooks, &self.pass, &self.paths, pace);
    }

    /// By step, the least-squares factor on the shifts at `unseen` origins, within 0 and 1.
    fn trust(&mut self, mean: &Blend, unseen: &[Origin]) -> Vec<f32> {
        let (mut gain, mut size) = ([0.0; HORIZON], [0.0; HORIZON]);
        for _ in 0..CHECK_BATCHES {
            self.draw(unseen, 0.0);
            mean.shifts(&self.outlooks, &mut self.pass, &mut self.paths);
            for ((outlook, outcome), shift) in
                self.outlooks.iter().zip(&self.outcomes).zip(&self.paths)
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
    fn stretch(&mut self, networks: &Networks, origins: &[Origin]) -> Vec<f32> {
        let mut excesses = vec![Vec::new(); HORIZON];
        for _ in 0..CHECK_BATCHES {
            self.draw(origins, 0.0);
            for (estimate, outcome) in networks.estimate(&self.outlooks).iter().zip(&self.outcomes)
            {
                for (step, excesses) in excesses.iter_mut().enumerate() {
                    excesses.push((outcome[step] - estimate.mean[step]) / estimate.margin[step]);
                }
            }
        }
        let needed: Path = from_fn(|step| quantile(&mut excesses[step], COVERAGE).unwrap_or(1.0));
        let factors = SHARES.map(|knot| dot(&knot, &needed) / knot.iter().sum::<f32>());
        between_knots(factors, 1.0 / MOST_STRETCH, MOST_STRETCH)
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

fn huber(outlook: &Outlook, shift: &Path, outcome: &Path) -> Path {
    let limit = OUTLIER * outlook.spread;
    from_fn(|step| (outlook.base[step] + shift[step] - outcome[step]).clamp(-limit, limit))
}

/// Calm spells count for more than their size, since their misses count as much toward coverage.
fn pinball(outlook: &Outlook, shift: &Path, outcome: &Path) -> Path {
    let (margin, weight) = (
        outlook.plain_margin(),
        1.0 / (outlook.spread + 0.002).sqrt(),
    );
    from_fn(|step| {
        let covered = outcome[step] <= outlook.base[step] + margin[step] + shift[step];
        (f32::from(covered) - COVERAGE) * weight
    })
}
