//! `gradiance mesh`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gradiance_io::{Asset, Cube};

use super::common::{DeviceArgs, ending, warn};
use super::results::check_spared;
use super::session::{DefaultSteps, Session, SessionArgs, open_spared_scene};
use crate::fit::Capture;
use crate::mesh::{AssetPainter, MeshOptions, MeshTrainer, Subject, open_light, sky};

const STEPS: DefaultSteps = DefaultSteps { gpu: 3000, cpu: 1000, built_in: 1000 };
const GPU_SIZE: usize = 512;
const CPU_SIZE: usize = 256;
const INPUT_HELP: &str = "A scene whose pictures have alpha or masks, or an OBJ file to photograph [default: a teapot]";

#[derive(clap::Args)]
#[command(mut_arg("steps", |flag| STEPS.describe(flag)))]
#[command(mut_arg("scene", |input| input.value_name("INPUT").help(INPUT_HELP)))]
#[command(mut_arg("size", |flag| flag.help(format!("The pictures' longest side [default: at most {GPU_SIZE}, or {CPU_SIZE} on a CPU]"))))]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,
    /// The light to photograph an OBJ file under, as a latitude-longitude picture with +y up [default: a built-in sky].
    #[arg(long, value_name = "FILE")]
    env: Option<PathBuf>,
    #[command(flatten)]
    options: MeshOptions,
}

fn light(env: Option<&Path>) -> Result<Cube> {
    env.map_or_else(|| Ok(sky()), open_light)
}

/// For `gradiance render`.
pub fn open_painter(path: &Path, env: Option<&Path>, device: &DeviceArgs) -> Result<AssetPainter> {
    let asset = Asset::open(path)?;
    warn(&asset.warnings);
    let light = light(env)?;
    AssetPainter::new(&device.open()?, &asset, &light).with_context(|| format!("cannot draw {}", path.display()))
}

pub fn run(Args { session, env, options }: Args) -> Result<()> {
    check_spared::<MeshTrainer>(&session.out, &env)?;
    let mut truth = None;
    let session = Session::open_with::<MeshTrainer>(session, STEPS, |args, device| {
        let usual = if device.is_gpu() { GPU_SIZE } else { CPU_SIZE };
        let size = args.size.unwrap_or(usual);
        let subject = truth.insert(match &args.scene {
            Some(path) if ending(path).as_deref() == Some("obj") => Subject::open(path, size)?,
            Some(path) => {
                ensure!(
                    env.is_none(),
                    "--env is for photographing an OBJ file; a scene's light is learnt from its pictures"
                );
                let scene = open_spared_scene::<MeshTrainer>(path, &args.out)?;
                let mut pinholes = scene.frames.iter().map(|frame| frame.camera.pinhole());
                let is_large = pinholes.any(|pinhole| pinhole.width.max(pinhole.height) > usual);
                return Capture::load(&scene, args.size.or(is_large.then_some(usual)), args.train_all);
            }
            None => Subject::built_in(size)?,
        });
        check_spared::<MeshTrainer>(&args.out, &subject.files)?;
        warn(&subject.asset.warnings);
        subject.photograph(device, &light(env.as_deref())?, args.train_all)
    })?;
    let trainer = MeshTrainer::new(&session.device, &session.capture, options, session.steps, session.seed)?;
    let mut settings = serde_json::to_value(options)?;
    settings["env"] = env.map(|path| path.display().to_string()).into();
    session.run(trainer.with_truth(truth.as_ref()), &settings)
}
