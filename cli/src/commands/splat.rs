//! `gradiance splat`.

use anyhow::Result;

use super::session::{DefaultSteps, Session, SessionArgs};
use crate::splat::{SplatOptions, SplatTrainer};

const STEPS: DefaultSteps = DefaultSteps { gpu: 7000, cpu: 7000, built_in: 1500 };

#[derive(clap::Args)]
#[command(mut_arg("steps", |flag| STEPS.describe(flag)))]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    options: SplatOptions,
}

pub fn run(Args { session, options }: Args) -> Result<()> {
    let session = Session::open::<SplatTrainer>(session, STEPS)?;
    session.run(SplatTrainer::new(&session.device, &session.capture, options, session.steps, session.seed)?, &options)
}
