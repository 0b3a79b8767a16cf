//! One series of one node, CPU or memory: its history, its current forecast and how good those were.

use serde::{Deserialize, Serialize};

use crate::forecast::{Forecast, Forecaster, History, HostFit, STEP, Skill};
use crate::units::Timestamp;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Track {
    pub history: History,
    pub fit: HostFit,
    pub skill: Skill,
    /// The forecast, and where it starts.
    #[serde(skip)]
    pub issued: Option<(Timestamp, Forecast)>,
    /// Whether a new model has come since.
    #[serde(skip)]
    pub refitted: bool,
}

impl Track {
    /// Forecasts anew if a step has ended or the model has changed, and says whether it did.
    pub fn update(&mut self, forecaster: &Forecaster) -> bool {
        let Some(origin) = self.history.through() else {
            return false;
        };
        if let Some((last, forecast)) = &self.issued {
            if *last == origin && !self.refitted {
                return false;
            }
            if *last + STEP == origin
                && let [before, actual] = self.history.recent(2)[..]
                && (before + actual).is_finite()
            {
                self.skill.update(forecast.mean[0], before, actual);
            }
        }
        self.refitted = false;
        let forecast = forecaster.forecast(&self.fit, &self.history);
        self.issued = forecast.map(|forecast| (origin, forecast));
        true
    }

    /// The forecast, unless the node has reported since a gap that it knows nothing of.
    pub fn current(&self, last_sample: Timestamp) -> Option<&(Timestamp, Forecast)> {
        (self.issued.as_ref()).filter(|(origin, _)| last_sample.since(*origin) <= STEP)
    }
}

pub(super) fn mean(values: &[f32]) -> f64 {
    f64::from(values.iter().sum::<f32>()) / values.len() as f64
}

pub(super) fn highest(values: &[f32]) -> f64 {
    f64::from(values.iter().copied().fold(0.0, f32::max))
}
