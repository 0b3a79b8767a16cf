//! A power curve for hardware that no meter has seen, and the step from RAPL to the wall.
//!
//! Idle power and the range above it are each `level · threads^a · (GiB per thread)^b`, with a level
//! and a shape per processor family. `scripts/fit_catalog.py` fits them, and reads names as this
//! module does.

mod fitted;

use self::fitted::{
    FAMILIES, GIB_PER_THREAD, IDLE_EXPONENTS, RANGE_EXPONENTS, RAPL_NODE_THREADS, SERIES,
    WALL_PER_RAPL_WATT, WATTS_OUTSIDE_RAPL,
};
use super::curve::Curve;
use crate::units::{Bytes, Hardware, Scope, Watts};

const USUAL_GIB_PER_THREAD: f64 = 2.0;
/// Real names have under 50 characters. The bound keeps matching cheap on any other.
const LONGEST_NAME: usize = 96;
/// RAPL is taken to see at least this much of a server's idle power.
const LEAST_IDLE_IN_RAPL: f64 = 0.5;

struct Family {
    /// Parted by `|`. In each, `#` is a digit, `?` any character and `*` any text.
    patterns: &'static str,
    idle: f64,
    range: f64,
    /// The median size of its servers, which stands for a VM's unknown host.
    host_threads: f64,
    /// The part of the range that is drawn at 0, 10, … 100% load.
    shape: [f64; 11],
}

/// The wall power of `hardware`; for a virtual machine, its threads' share of a host's.
pub fn catalog(hardware: &Hardware) -> Curve {
    let threads = hardware.threads.0.max(1.0);
    let series = series(&hardware.instance_type);
    let is_listed = |(.., names): &&(_, _, &str)| names.split(' ').any(|name| name == series);
    let host = SERIES.iter().find(is_listed);
    let family = named(&hardware.cpu_model)
        .unwrap_or(&FAMILIES[host.map_or(FAMILIES.len() - 1, |host| host.0)]);
    let host_threads = if hardware.virtualized {
        threads.max(host.map_or(family.host_threads, |host| host.1))
    } else {
        threads
    };
    let memory = if hardware.memory > Bytes::ZERO {
        (hardware.memory / Bytes::GIB / threads).clamp(GIB_PER_THREAD[0], GIB_PER_THREAD[1])
    } else {
        USUAL_GIB_PER_THREAD
    };
    let size = |[a, b]: [f64; 2]| host_threads.powf(a) * memory.powf(b) * threads / host_threads;
    let idle = family.idle * size(IDLE_EXPONENTS);
    let range = family.range * size(RANGE_EXPONENTS);
    let point = |(tenths, part)| (tenths as f64 / 10.0, Watts(idle + range * part));
    Curve::through(family.shape.into_iter().enumerate().map(point))
}

/// The catalog's curve as a meter of `scope` would read it.
pub(super) fn catalog_in(scope: Scope, hardware: &Hardware) -> Curve {
    let wall = catalog(hardware);
    let per_watt = WALL_PER_RAPL_WATT.recip();
    let idle = (wall.idle() - outside_rapl(hardware)).max(wall.idle() * LEAST_IDLE_IN_RAPL);
    match scope {
        Scope::Wall => wall,
        Scope::Cpu => wall.adjusted(idle * per_watt, per_watt),
    }
}

/// `watts`, measured in `scope`, as the power supply would see them.
pub(super) fn to_wall(watts: Watts, scope: Scope, hardware: &Hardware) -> Watts {
    match scope {
        Scope::Wall => watts,
        Scope::Cpu => outside_rapl(hardware) + watts * WALL_PER_RAPL_WATT,
    }
}

/// Board, fans and disks. They were measured on one server, and smaller machines have less of them.
fn outside_rapl(hardware: &Hardware) -> Watts {
    Watts(WATTS_OUTSIDE_RAPL * (hardware.threads.0.max(1.0) / RAPL_NODE_THREADS).min(1.0))
}

/// The first family with a pattern that starts at a word of the name.
fn named(cpu_model: &str) -> Option<&'static Family> {
    let name: String = cpu_model.chars().take(LONGEST_NAME).collect();
    let name = name.to_ascii_lowercase();
    let words: Vec<&str> = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !["", "r", "tm", "cpu", "processor"].contains(word))
        .collect();
    let tails: Vec<String> = (0..words.len()).map(|i| words[i..].join(" ")).collect();
    let occurs = |pattern: &str| {
        let begins = |tail: &String| begins_with(tail.as_bytes(), pattern.as_bytes());
        !pattern.is_empty() && tails.iter().any(begins)
    };
    (FAMILIES.iter()).find(|family| family.patterns.split('|').any(occurs))
}

fn begins_with(text: &[u8], pattern: &[u8]) -> bool {
    match (pattern, text) {
        ([], _) => true,
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| begins_with(&text[skip..], rest)),
        ([wanted, rest @ ..], [found, text @ ..]) => {
            (wanted == found || *wanted == b'?' || (*wanted == b'#' && found.is_ascii_digit()))
                && begins_with(text, rest)
        }
        (_, []) => false,
    }
}

/// `m5.` for `m5.large`, `n2-` for `n2-standard-4`, and `ds_v3` for `Standard_D4s_v3`.
fn series(instance_type: &str) -> String {
    let name = instance_type.to_ascii_lowercase();
    let Some(azure) = name.strip_prefix("standard_") else {
        let end = name.find('.').or_else(|| name.find('-'));
        return end.map_or_else(String::new, |end| name[..=end].to_owned());
    };
    let is_size = |c: char| c.is_ascii_digit() || c == '-';
    let (letters, rest) = azure.split_at(azure.find(is_size).unwrap_or(0));
    format!("{letters}{}", rest.trim_start_matches(is_size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Cores;

    fn machine(cpu_model: &str, threads: f64, instance_type: &str) -> Hardware {
        Hardware {
            cpu_model: cpu_model.into(),
            threads: Cores(threads),
            memory: Bytes::GIB * 4.0 * threads,
            instance_type: instance_type.into(),
            virtualized: !instance_type.is_empty(),
        }
    }

    #[test]
    fn knows_processors_by_their_names_in_cpuinfo() {
        for (name, generation) in [
            (
                "Intel(R) Xeon(R) CPU           X5650  @ 2.67GHz",
                "westmere",
            ),
            ("Intel(R) Xeon(R) CPU E5-2640 0 @ 2.50GHz", "sandy"),
            ("Intel(R) Xeon(R) CPU E5-2686 v4 @ 2.30GHz", "broadwell"),
            ("Intel(R) Xeon(R) Platinum 8259CL CPU @ 2.50GHz", "cascade"),
            ("INTEL(R) XEON(R) GOLD 6548Y+", "emerald"),
            ("Intel(R) Xeon(R) 6975P-C", "granite"),
            ("Intel Xeon Processor (Icelake)", "ice lake"),
            ("AMD EPYC 7R13 Processor", "milan"),
            ("AMD EPYC 9654 96-Core Processor", "genoa"),
            ("AMD EPYC-Rome Processor", "rome"),
        ] {
            let patterns = named(name).unwrap().patterns;
            assert!(patterns.contains(generation), "{name}: {patterns}");
        }
        assert!(named("Intel(R) Xeon(R) CPU @ 2.20GHz").is_none());
    }

    #[test]
    fn an_instance_type_stands_in_for_the_processor() {
        for (instance_type, cpu_model) in [
            ("m6a.xlarge", "AMD EPYC 7R13"),
            ("n2-standard-4", "Xeon Platinum 8373C"),
            ("Standard_E8-4s_v4", "Xeon Platinum 8272CL"),
        ] {
            let curve = |cpu_model| catalog(&machine(cpu_model, 4.0, instance_type));
            assert_eq!(curve(""), curve(cpu_model), "{instance_type}");
        }
    }

    #[test]
    fn the_vms_that_fill_a_host_draw_what_it_draws() {
        let host = catalog(&machine("Xeon Platinum 8175M", 96.0, ""));
        let vm = catalog(&machine("Xeon Platinum 8175M", 8.0, "m5.2xlarge"));
        for load in [0.0, 0.3, 1.0] {
            assert!((vm.at(load) * 12.0 / host.at(load) - 1.0).abs() < 1e-9);
        }
    }

    #[test]
    fn hardware_that_says_nothing_still_gets_a_curve() {
        let curve = catalog(&Hardware::default());
        assert!(Watts::ZERO < curve.idle() && curve.idle() < curve.at(1.0));
    }

    #[test]
    fn a_curve_and_its_readings_reach_the_wall_alike() {
        let hardware = machine("", 64.0, "");
        let rapl = catalog_in(Scope::Cpu, &hardware);
        let wall = to_wall(rapl.at(0.45), Scope::Cpu, &hardware);
        assert!((rapl.to_wall(Scope::Cpu, &hardware).at(0.45) / wall - 1.0).abs() < 1e-9);
        assert!(wall > rapl.at(0.45) + Watts(80.0));
    }
}
