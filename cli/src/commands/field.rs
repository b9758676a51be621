//! `gradiance field`.

use anyhow::Result;

use super::session::{DefaultSteps, Session, SessionArgs};
use crate::field::{FieldOptions, FieldTrainer};

const STEPS: DefaultSteps = DefaultSteps { gpu: 6000, cpu: 2000, built_in: 1000 };

#[derive(clap::Args)]
#[command(mut_arg("steps", |flag| STEPS.describe(flag)))]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    options: FieldOptions,
}

pub fn run(Args { session, options }: Args) -> Result<()> {
    let session = Session::open::<FieldTrainer>(session, STEPS)?;
    session.run(FieldTrainer::new(&session.device, &session.capture, options, session.steps, session.seed)?, &options)
}
