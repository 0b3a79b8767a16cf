//! `wattsched report backup` and `restore`, a day of the ledger at a time.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use crate::api::v1;
use crate::api::v1::report_service_client::ReportServiceClient;
use crate::cli::figures;
use crate::cli::output::Output;
use crate::cli::server_args::ServerArgs;
use crate::files::write_atomically;
use crate::store::{BackupReader, BackupWriter, MAX_PAGE_BYTES};

#[derive(clap::Args)]
#[group(id = "backup")]
pub struct Args {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn back_up(
    Args {
        file,
        output,
        server,
    }: Args,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let server = runtime.block_on(server.one())?;
    let mut client = ReportServiceClient::new(server.replica.channel.clone())
        .max_decoding_message_size(MAX_PAGE_BYTES);
    let mut days = 0;
    write_atomically(&file, |out| {
        let (mut backup, mut from) = (BackupWriter::new(out)?, None);
        loop {
            let reply = runtime.block_on(client.export_ledger(v1::ExportLedgerRequest { from }));
            let reply = server.replica.reply(reply).map_err(io::Error::other)?;
            if reply.page.is_empty() {
                return backup.finish();
            }
            backup.page(&reply.page)?;
            (days, from) = (days + 1, reply.next);
        }
    })?;
    server.disclose();
    let text = |_: &_| {
        format!(
            "Saved {} to {}",
            figures::count(days, "day"),
            file.display()
        )
    };
    Ok(output.print(&json!({"days": days}), text)?)
}

#[tokio::main(flavor = "current_thread")]
pub async fn restore(args: &Args) -> anyhow::Result<()> {
    let unreadable = || format!("cannot restore from {}", args.file.display());
    let mut file = File::open(&args.file).with_context(unreadable)?;
    // All of it is checked before any of it is sent.
    let mut backup = BackupReader::new(BufReader::new(&file)).with_context(unreadable)?;
    while backup.page().with_context(unreadable)?.is_some() {}
    file.rewind().with_context(unreadable)?;

    let replica = args.server.admin().await?;
    let mut client = ReportServiceClient::new(replica.channel.clone());
    let mut backup = BackupReader::new(BufReader::new(file)).with_context(unreadable)?;
    let mut all = v1::ImportLedgerResponse::default();
    while let Some(page) = backup.page().with_context(unreadable)? {
        let day = replica.reply(client.import_ledger(v1::ImportLedgerRequest { page }).await)?;
        all.restored_hours += day.restored_hours;
        all.present_hours += day.present_hours;
        all.expired_hours += day.expired_hours;
    }
    Ok(args.output.print(&all, |all| {
        format!(
            "Restored {}; {} already present, {} past the retention",
            figures::count(all.restored_hours as usize, "hour"),
            all.present_hours,
            all.expired_hours
        )
    })?)
}
