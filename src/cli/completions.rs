//! `wattsched completions`: a shell's completion script.

use std::io::{self, Write};

use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    // clap_complete panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "wattsched", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
