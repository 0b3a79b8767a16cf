//! `wattsched top`: what draws how much, with the habits of `kubectl top`.

mod annotated;
mod drainable;
mod namespaces;
mod nodes;
mod pods;
mod vms;
mod workloads;

use std::cmp::Ordering;

use super::output::{self, WideOutput};
use super::server_args::ServerArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Each node's power, and how far to trust it
    #[command(aliases = ["node", "no"])]
    Nodes(nodes::Args),
    /// Each pod's power above its node's idle power
    #[command(aliases = ["pod", "po"])]
    Pods(pods::Args),
    /// The pods' power by namespace
    #[command(aliases = ["namespace", "ns"])]
    Namespaces(namespaces::Args),
    /// Each VM's power above its host's idle power
    #[command(alias = "vm")]
    Vms(vms::Args),
    /// The nodes that could be drained, and what that would save
    Drainable(drainable::Args),
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.what {
        What::Nodes(args) => nodes::run(args).await,
        What::Pods(args) => pods::run(args).await,
        What::Namespaces(args) => namespaces::run(args).await,
        What::Vms(args) => vms::run(args).await,
        What::Drainable(args) => drainable::run(args).await,
    }
}

/// The flags of every listing.
#[derive(clap::Args)]
struct Listing {
    /// Leave out the row of headings
    #[arg(long)]
    no_headers: bool,
    #[command(flatten)]
    output: WideOutput,
    #[command(flatten)]
    server: ServerArgs,
}

/// A heading, whether it shows, and how to fill its cells.
type Column<'a, Row> = (&'a str, bool, &'a dyn Fn(&Row) -> String);

impl Listing {
    fn table<Row>(&self, columns: &[Column<'_, Row>], rows: &[Row]) -> String {
        let shown = || columns.iter().filter(|(_, shown, _)| *shown);
        let header: Vec<_> = shown().map(|(heading, ..)| *heading).collect();
        let cells = |row| shown().map(|(.., cell)| cell(row)).collect();
        let table = output::table(&header, rows.iter().map(cells));
        match table.split_once('\n') {
            Some((_, body)) if self.no_headers => body.to_owned(),
            Some(_) => table,
            None => String::new(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum SortBy {
    Watts,
    Energy,
    Cpu,
    Memory,
    Name,
}

/// An unknown figure comes last.
fn largest_first(a: Option<f64>, b: Option<f64>) -> Ordering {
    b.unwrap_or(f64::MIN).total_cmp(&a.unwrap_or(f64::MIN))
}
