//! The default forecaster once trained: what the fleet shares, and what each series has alone.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::blend::{Blend, Pass};
use super::linear::Fits;
use super::outlook::{Outlook, Prior};
use super::series::{Past, Series};
use super::{DAY, Damaged, HORIZON, History, LAGS, Path};

/// The limits of any factor that calibration puts on a margin.
pub const LEAST_STRETCH: f32 = 0.25;
pub const MOST_STRETCH: f32 = 4.0;
/// The margin of a series about which nothing is known, as a fraction of capacity.
const BLIND_MARGIN: f32 = 0.3;

/// A series' next [`HORIZON`] steps, as fractions of capacity within 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub mean: [f32; HORIZON],
    /// What the load stays under 95% of the time. Never below the mean.
    pub upper: [f32; HORIZON],
    /// Whether the network took part.
    pub learned: bool,
}

/// What was learned of the whole fleet. The default has learned nothing, and still forecasts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Fleet")]
pub struct Forecaster(pub(super) Fleet);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Fleet {
    pub prior: Prior,
    pub networks: Option<Networks>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Networks {
    pub mean: Blend,
    pub upper: Blend,
    /// By step, the share of the mean's shift that held up on data it had not seen.
    pub trust: Vec<f32>,
    /// By step, the factor on the margin that made it cover 95% of the fleet's latest loads.
    pub stretch: Vec<f32>,
}

/// What was learned of one series. The default suits one that training never saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Host")]
pub struct HostFit(pub(super) Host);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Host {
    pub fits: Option<Fits>,
    /// A factor on the margin, from this series' own recent errors.
    pub stretch: f32,
}

impl Default for Host {
    fn default() -> Self {
        Self {
            fits: None,
            stretch: 1.0,
        }
    }
}

/// A mean, and the distance from it to the bound.
pub(super) struct Estimate {
    pub mean: Path,
    pub margin: Path,
}

impl Outlook {
    /// The margin that needs no training: a normal 95% bound on an error that grows with the step
    /// from about the spread.
    pub(super) fn plain_margin(&self) -> Path {
        from_fn(|step| self.spread * (1.5 + 0.02 * step as f32))
    }
}

impl Fleet {
    pub(super) fn estimate(&self, batch: &[Outlook]) -> Vec<Estimate> {
        let Some(networks) = &self.networks else {
            let plain = |outlook: &Outlook| Estimate {
                mean: outlook.base,
                margin: outlook.plain_margin(),
            };
            return batch.iter().map(plain).collect();
        };
        let mut pass = Pass::new(batch.len());
        pass.load(batch);
        let [shifts, lifts] = [&networks.mean, &networks.upper].map(|blend| {
            let mut shifts = vec![[0.0; HORIZON]; batch.len()];
            blend.shifts(batch, &mut pass, &mut shifts);
            shifts
        });
        let estimate = |(outlook, (shift, lift)): (&Outlook, (Path, Path))| {
            let (base, plain) = (outlook.base, outlook.plain_margin());
            let mean: Path =
                from_fn(|step| (base[step] + networks.trust[step] * shift[step]).clamp(0.0, 1.0));
            let margin = from_fn(|step| {
                let margin = base[step] + plain[step] + lift[step] - mean[step];
                margin.max(0.1 * outlook.spread) * networks.stretch[step]
            });
            Estimate { mean, margin }
        };
        batch
            .iter()
            .zip(shifts.into_iter().zip(lifts))
            .map(estimate)
            .collect()
    }
}

/// The margin owed to what is not known: it grows as the last day or the last two hours hold
/// fewer measurements, and is gone when both are complete.
fn ignorance(past: Past) -> f32 {
    let unknown = |steps: usize| 1.0 - past.known(steps) as f32 / steps as f32;
    let young = unknown(DAY) / (past.known(DAY) as f32 + 1.0).sqrt();
    BLIND_MARGIN * young.max(unknown(LAGS).powi(2))
}

impl Forecaster {
    /// The steps after [`History::through`]; `None` only if no step is whole.
    pub fn forecast(&self, fit: &HostFit, history: &History) -> Option<Forecast> {
        let series = Series::new(history.whole());
        let past = (series.len() > 0).then(|| series.before(series.len()))?;
        let outlook = Outlook::new(past, fit.0.fits.as_ref(), &self.0.prior);
        let Estimate { mean, margin } = self.0.estimate(&[outlook]).pop()?;
        let unknown = ignorance(past).powi(2);
        let upper = from_fn(|step| {
            let margin = margin[step] * fit.0.stretch;
            (mean[step] + (margin * margin + unknown).sqrt()).min(1.0)
        });
        Some(Forecast {
            mean,
            upper,
            learned: self.0.networks.is_some(),
        })
    }
}

impl TryFrom<Fleet> for Forecaster {
    type Error = Damaged;

    fn try_from(fleet: Fleet) -> Result<Self, Damaged> {
        let factors = |path: &[f32]| {
            path.len() == HORIZON && path.iter().all(|f| (0.0..=MOST_STRETCH).contains(f))
        };
        let sound = fleet
            .prior
            .level
            .is_none_or(|level| (0.0..=1.0).contains(&level))
            && fleet.networks.as_ref().is_none_or(|networks| {
                (networks.mean.is_sound() && networks.upper.is_sound())
                    && (factors(&networks.trust) && factors(&networks.stretch))
            });
        sound.then_some(Self(fleet)).ok_or(Damaged("forecaster"))
    }
}

impl TryFrom<Host> for HostFit {
    type Error = Damaged;

    fn try_from(host: Host) -> Result<Self, Damaged> {
        (LEAST_STRETCH..=MOST_STRETCH)
            .contains(&host.stretch)
            .then_some(Self(host))
            .ok_or(Damaged("load fit of a node"))
    }
}
