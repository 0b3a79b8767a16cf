//! The command line: one file per subcommand, each with its `Args` and a `run`.
//!
//! Results go to standard output and progress to standard error.

mod config_args;
mod connect_args;
mod figures;
mod log_args;
mod output;
mod ranking;
mod serve;
mod table_args;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Energy-aware scheduling and per-workload power figures for Kubernetes and OpenStack
#[derive(Parser)]
#[command(name = "wattsched", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server, which learns power and load and scores nodes
    Serve(serve::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(args) => serve::run(args),
        }
    }
}

/// Runs the `wattsched` command line on this process's arguments.
pub fn run() -> ExitCode {
    // Fails only if the embedding program has chosen a provider already, which serves as well.
    let _ = rustls::crypto::ring::default_provider().install_default();
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "wattsched: {error:#}");
            ExitCode::FAILURE
        }
    }
}
