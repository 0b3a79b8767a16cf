//! `wattsched annotations remove`.

use std::path::PathBuf;

use anyhow::bail;

use crate::cli::output::Output;
use crate::kubernetes::lookup::Cluster;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Take the power annotations off every pod. Stop the server first, or it writes them again
    Remove {
        /// Only this namespace's pods
        #[arg(short, long, value_name = "NAME")]
        namespace: Option<String>,
        /// The kubeconfig file to use
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
        /// The kubeconfig context to use
        #[arg(long, value_name = "NAME")]
        context: Option<String>,
        #[command(flatten)]
        output: Output,
    },
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let Command::Remove {
        namespace,
        kubeconfig,
        context,
        output,
    } = args.command;
    let cluster = Cluster::open(kubeconfig.as_deref(), context.as_deref()).await?;
    let removal = cluster.remove_annotations(namespace.as_deref()).await?;
    output.print(&removal, |removal| {
        format!("Pods whose annotations were removed: {}", removal.removed)
    })?;
    match removal.failures.as_slice() {
        [] => Ok(()),
        [only] => bail!("{only}"),
        [first, rest @ ..] => bail!("{first} (and {} more; -o json lists them)", rest.len()),
    }
}
