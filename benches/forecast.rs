//! Measures the load forecaster where its command line cannot: ablation, new nodes and scale.
//!
//! `cargo bench --bench forecast -- DATA [ablation] [newcomers] [stability] [scale]`, where `DATA`
//! holds the traces that `docs/forecast.md` lists.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use wattsched::internals::forecast::{
    Ablation, DAY, Forecaster, HORIZON, History, HostFit, Method, Options, Replay, Scores,
    backtest, read,
};

const GOOGLE: &str = "google-2011-hosts/cpu";
const SETS: [&str; 5] = [
    GOOGLE,
    "azure-2017-vms/cpu",
    "azure-2017-vms/periodic_cpu",
    "bitbrains-rnd-vms/hosts_cpu",
    "bitbrains-rnd-vms/hosts_mem",
];
const TEST_STEPS: usize = 3 * DAY;

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    let Some((data, parts)) = args.split_first() else {
        println!("skipped: pass the data folder, as in `cargo bench --bench forecast -- DATA`");
        return Ok(());
    };
    let all = ["ablation", "newcomers", "stability", "scale"].map(String::from);
    let data = Path::new(data);
    for part in if parts.is_empty() { &all } else { parts } {
        match part.as_str() {
            "ablation" => ablation(data)?,
            "newcomers" => newcomers(&load(data, GOOGLE)?)?,
            "stability" => stability(&load(data, GOOGLE)?)?,
            "scale" => scale(&load(data, GOOGLE)?)?,
            _ => bail!("{part} is none of {}", all.join(", ")),
        }
    }
    Ok(())
}

fn load(data: &Path, set: &str) -> Result<Vec<Vec<f32>>> {
    let file = read(
        &data.join(format!("load/{set}.csv.gz")),
        &Options::default(),
    )?;
    let fractions = |values: &[f64]| values.iter().map(|&value| value as f32).collect();
    Ok(file
        .series
        .iter()
        .map(|series| fractions(&series.values))
        .collect())
}

fn scores(method: Method, hosts: &[Vec<f32>], seed: u64) -> Result<Scores> {
    let series: Vec<_> = hosts.iter().map(Vec::as_slice).collect();
    let mut scores = Scores::default();
    for replay in backtest(method, &series, TEST_STEPS, HORIZON, seed)? {
        scores.add(&replay, HORIZON);
    }
    Ok(scores)
}

/// Over `linear`'s, at 6 and 36 steps.
fn ratios(scores: &Scores) -> Result<String> {
    let [near, far] = [6, HORIZON].map(|horizon| scores.at(horizon).context("nothing was scored"));
    let (near, far) = (near?, far?);
    Ok(format!(
        "MSE {:.3} {:.3}, pinball {:.3} {:.3}, coverage {:.3} {:.3}",
        near.mse / near.linear_mse,
        far.mse / far.linear_mse,
        near.pinball / near.linear_pinball,
        far.pinball / far.linear_pinball,
        near.coverage,
        far.coverage,
    ))
}

fn ablation(data: &Path) -> Result<()> {
    for set in SETS {
        let hosts = load(data, set)?;
        for ablation in [Ablation::NoNetwork, Ablation::FixedGates, Ablation::None] {
            let ratios = ratios(&scores(Method::Default(ablation), &hosts, 0)?)?;
            println!("{set:30} {:12} {ratios}", format!("{ablation:?}"));
        }
    }
    Ok(())
}

/// Each half of the hosts is forecast by a model of the other half, from a short memory alone.
fn newcomers(hosts: &[Vec<f32>]) -> Result<()> {
    let series: Vec<_> = hosts.iter().map(Vec::as_slice).collect();
    let models = [1, 0].map(|parity| {
        let others = series.iter().skip(parity).step_by(2);
        let histories: Vec<History> = others
            .map(|loads| loads[..loads.len() - TEST_STEPS].into())
            .collect();
        Forecaster::train(&histories.iter().collect::<Vec<_>>(), 0).0
    });
    for hours in [1, 6] {
        let mut scores = Scores::default();
        for replay in backtest(Method::Linear, &series, TEST_STEPS, HORIZON, 0)? {
            let forecast = |origin: usize| {
                let history = replay.loads[origin - 12 * hours..origin].into();
                models[replay.index % 2].forecast(&HostFit::default(), &history)
            };
            let origins = (replay.first_origin..).take(replay.linear.len());
            let forecasts = origins.map(forecast).collect();
            scores.add(
                &Replay {
                    forecasts,
                    ..replay
                },
                HORIZON,
            );
        }
        println!(
            "unseen hosts with {hours} h of history: {}",
            ratios(&scores)?
        );
    }
    Ok(())
}

/// The paper's comparison of its two ways to learn: six-step MSE on one host, over ten seeds.
fn stability(hosts: &[Vec<f32>]) -> Result<()> {
    for method in [Method::Paper, Method::PaperPerSample] {
        let error = |seed| {
            Ok(scores(method, &hosts[..1], seed)?
                .at(6)
                .context("nothing was scored")?
                .mse)
        };
        let errors = (0..10)
            .into_par_iter()
            .map(error)
            .collect::<Result<Vec<f64>>>()?;
        let mean = errors.iter().sum::<f64>() / 10.0;
        let variance = errors
            .iter()
            .map(|error| (error - mean).powi(2))
            .sum::<f64>()
            / 9.0;
        println!(
            "{method:?}: MSE {mean:.6}, standard deviation {:.6}",
            variance.sqrt()
        );
    }
    Ok(())
}

/// 5,000 hosts of 14 days, cut from the real ones at different offsets, on two threads.
fn scale(hosts: &[Vec<f32>]) -> Result<()> {
    let history =
        |index: usize| hosts[index % hosts.len()][index / hosts.len() * 31..][..14 * DAY].into();
    let histories: Vec<History> = (0..5000).map(history).collect();
    let histories: Vec<_> = histories.iter().collect();
    rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()?
        .install(|| {
            let (forecaster, fits) =
                timed("training 5,000 hosts", || Forecaster::train(&histories, 0))?;
            timed("forecasting them", || {
                histories.par_iter().zip(&fits).for_each(|(history, fit)| {
                    black_box(forecaster.forecast(fit, history));
                });
            })
        })
}

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> Result<T> {
    let (start, cpu) = (Instant::now(), cpu_seconds()?);
    let result = work();
    println!(
        "{what}: {:.2?}, {:.2} s of CPU",
        start.elapsed(),
        cpu_seconds()? - cpu
    );
    Ok(result)
}

/// User and system time: fields 14 and 15, in hundredths of a second.
fn cpu_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
}
