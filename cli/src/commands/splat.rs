//! `gradiance splat`.

use std::process::ExitCode;

use anyhow::Result;
use gradiance_cli::fit::Trainer;
use gradiance_cli::splat::{SplatOptions, SplatTrainer};

use super::session::{Session, SessionArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    options: SplatOptions,
}

pub fn run(Args { session, options }: Args) -> Result<ExitCode> {
    let session = Session::open(session, SplatTrainer::FILE)?;
    session.run(SplatTrainer::new(&session.device, &session.capture, options, session.steps, session.seed)?, &options)
}
