//! A power curve for hardware that no meter has seen, and the step from RAPL to the wall.

use super::curve::Curve;
use crate::units::{Hardware, Scope, Watts};

const SHAPE: [f64; 11] = [0.0, 0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.69, 0.79, 0.9, 1.0];
const WALL_PER_RAPL_WATT: f64 = 1.14;

/// The wall power of `hardware`; for a virtual machine, its share of a host's.
pub fn catalog(hardware: &Hardware) -> Curve {
    let threads = hardware.threads.0.max(1.0);
    let base = if hardware.virtualized { 0.0 } else { 30.0 };
    let (idle, range) = (base + 0.5 * threads, base + 2.7 * threads);
    let point = |(i, part)| (i as f64 / 10.0, Watts(idle + range * part));
    Curve::through(SHAPE.into_iter().enumerate().map(point))
}

/// The catalog's curve as a meter of `scope` would read it.
pub(super) fn catalog_in(scope: Scope, hardware: &Hardware) -> Curve {
    let wall = catalog(hardware);
    match scope {
        Scope::Wall => wall,
        Scope::Cpu => wall.adjusted(wall.idle() * 0.6, WALL_PER_RAPL_WATT.recip()),
    }
}

/// `watts`, measured in `scope`, as the power supply would see them.
pub fn to_wall(watts: Watts, scope: Scope, hardware: &Hardware) -> Watts {
    match scope {
        Scope::Wall => watts,
        Scope::Cpu => catalog(hardware).idle() * 0.5 + watts * WALL_PER_RAPL_WATT,
    }
}
