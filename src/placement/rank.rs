//! Turns prices into scores from 0 to 100, each with a reason.

use std::cmp::Ordering;

use super::cost::Terms;
use crate::units::Watts;

const BEST: f64 = 100.0;
const NEUTRAL: f64 = 50.0;

/// What most sets a node apart from the best one, or why it has no price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Best,
    BestOfRisky,
    Tied,
    LessEfficient,
    LessFull,
    Empty,
    Leaving,
    CpuRisk,
    MemoryRisk,
    SameNode,
    SameHost,
    SameZone,
    NoData,
    Stale,
    SwitchedOff,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Best => "least energy once filled",
            Self::BestOfRisky => "least risk of overload",
            Self::Tied => "as good as the best",
            Self::LessEfficient => "more energy once filled",
            Self::LessFull => "a fuller node has room",
            Self::Empty => "empty, and best left so",
            Self::Leaving => "marked for scale-down",
            Self::CpuRisk => "too little CPU headroom",
            Self::MemoryRisk => "too little memory headroom",
            Self::SameNode => "holds all the other replicas",
            Self::SameHost => "its host holds all the other replicas",
            Self::SameZone => "its zone holds all the other replicas",
            Self::NoData => "neutral: no data for this node",
            Self::Stale => "neutral: its data is stale",
            Self::SwitchedOff => "neutral: scoring is switched off",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored {
    pub score: f64,
    pub reason: Reason,
    /// `None` for a neutral score.
    pub terms: Option<Terms>,
}

impl Scored {
    pub fn neutral(reason: Reason) -> Self {
        Self {
            score: NEUTRAL,
            reason,
            terms: None,
        }
    }

    /// A price that [`rank`] has yet to compare with the others.
    pub fn priced(terms: Terms) -> Self {
        Self {
            terms: Some(terms),
            ..Self::neutral(Reason::Tied)
        }
    }
}

/// The position of the first candidate with the least cost.
pub fn best(candidates: &[Scored]) -> Option<usize> {
    let costs = candidates.iter().enumerate();
    costs
        .filter_map(|(at, scored)| Some((at, scored.terms.as_ref()?.cost().0)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(at, _)| at)
}

pub fn best_first(a: &Scored, b: &Scored) -> Ordering {
    b.score.total_cmp(&a.score)
}

/// Scores the priced candidates, and returns the position of the one that should win.
///
/// A cost of twice the best node's lands on the neutral score, so a node without data comes after
/// the good ones and before the bad. If even the best would be overloaded, a node without data is
/// the better bet: every price then stays below neutral, and none wins.
pub fn rank(candidates: &mut [Scored]) -> Option<usize> {
    let winner = best(candidates)?;
    let best = candidates[winner].terms?;
    let gamble = best.overloads() && candidates.iter().any(|scored| scored.terms.is_none());
    let top = if gamble { NEUTRAL - 10.0 } else { BEST };
    let scale = (best.cost() - best.spread).0.abs().max(1e-3);
    for scored in candidates.iter_mut() {
        if let Some(terms) = &scored.terms {
            scored.score = (top - 1.0) * scale / (scale + (terms.cost() - best.cost()).0);
            scored.reason = setback(terms, &best);
        }
    }
    candidates[winner].score = top;
    candidates[winner].reason = if best.cpu_risk + best.memory_risk > best.energy.max(Watts::ZERO) {
        Reason::BestOfRisky
    } else {
        Reason::Best
    };
    (!gamble).then_some(winner)
}

fn setback(terms: &Terms, best: &Terms) -> Reason {
    let crowded = if terms.crowding.node {
        Reason::SameNode
    } else if terms.crowding.host {
        Reason::SameHost
    } else {
        Reason::SameZone
    };
    let woken = if terms.leaving {
        Reason::Leaving
    } else {
        Reason::Empty
    };
    let mut worst = (Watts::ZERO, Reason::Tied);
    for setback in [
        (terms.energy - best.energy, Reason::LessEfficient),
        (terms.packing - best.packing, Reason::LessFull),
        (terms.wake - best.wake, woken),
        (terms.cpu_risk - best.cpu_risk, Reason::CpuRisk),
        (terms.memory_risk - best.memory_risk, Reason::MemoryRisk),
        (terms.spread - best.spread, crowded),
    ] {
        if setback.0 > worst.0 {
            worst = setback;
        }
    }
    worst.1
}
