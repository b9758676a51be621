//! A training command from its flags to its last lines, whatever it trains.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gradiance::{Device, Vec3};
use gradiance_io::Scene;
use serde::Serialize;
use serde_json::{Value, json};

use super::common::{DeviceArgs, progress_bar, say, tell, up_to, warn};
use super::results::{CHECKPOINT, Finished, check_spared, check_unused, prepare};
use super::signals::StopRequest;
use crate::fit::{Capture, Checkpoint, Sample, Trainer, backdrop, is_hidden, train_with_check};

const BUILT_IN_SIZE: usize = 160;

#[derive(clap::Args)]
pub struct SessionArgs {
    /// A COLMAP capture, or a folder with a transforms.json [default: a small built-in scene].
    pub scene: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
    /// Scales the pictures so that their longest side has this many pixels.
    #[arg(long, value_name = "N", value_parser = up_to(16_384))]
    pub size: Option<usize>,
    /// Training steps, which all schedules follow.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=100_000_000))]
    steps: Option<u64>,
    /// The folder for the results.
    #[arg(long, value_name = "DIR", default_value = "gradiance-out")]
    pub out: PathBuf,
    /// Seeds every random choice.
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Gives the same bits on every run, at some cost in speed.
    #[arg(long)]
    deterministic: bool,
    /// Trains on every picture. The scores are then of pictures that it has seen.
    #[arg(long)]
    pub train_all: bool,
    /// The time between checkpoints. Ctrl-C and SIGTERM also write one.
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    checkpoint_every: u64,
    /// Goes on from the checkpoint in --out. Give the other flags as before.
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replaces the results of an earlier run in --out.
    #[arg(long)]
    overwrite: bool,
}

/// A trainer's steps, unless `--steps` is given.
#[derive(Clone, Copy)]
pub struct DefaultSteps {
    pub gpu: u64,
    pub cpu: u64,
    /// On either device.
    pub built_in: u64,
}

impl DefaultSteps {
    /// Adds them to the help of `--steps`.
    pub fn describe(self, flag: clap::Arg) -> clap::Arg {
        let Self { gpu, cpu, built_in } = self;
        let on_cpu = if cpu == gpu { String::new() } else { format!(", {cpu} on a CPU") };
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        flag.help(format!("{help} [default: {gpu}{on_cpu}, or {built_in} for the built-in scene]"))
    }
}

/// And prints its warnings.
pub fn open_scene(path: &Path) -> Result<Scene> {
    let scene = Scene::open(path)?;
    warn(&scene.warnings);
    if !scene.test_frames.is_empty() {
        tell(format_args!("warning: {}: ignored its {} test frames", path.display(), scene.test_frames.len()));
    }
    Ok(scene)
}

/// The same, for a trainer that writes into `out`.
pub fn open_spared_scene<T: Trainer>(path: &Path, out: &Path) -> Result<Scene> {
    let scene = open_scene(path)?;
    let pictures = scene.frames.iter().flat_map(|frame| [Some(&frame.path), frame.mask.as_ref()]).flatten();
    check_spared::<T>(out, pictures.chain(&scene.points_file))?;
    Ok(scene)
}

/// A checkpoint, with what the command adds to the trainer's own values.
struct Stopped {
    checkpoint: Checkpoint,
    settings: Value,
    curve: Vec<Sample>,
    seconds: f64,
}

impl Stopped {
    fn open<T: Trainer>(path: &Path) -> Result<Self> {
        ensure!(path.exists(), "there is no run to resume, since there is no {}", path.display());
        let checkpoint = Checkpoint::open(path)?;
        let read = || -> Result<_> {
            checkpoint.require_kind(T::KIND)?;
            Ok((checkpoint.value("settings")?, checkpoint.value("curve")?, checkpoint.value("seconds")?))
        };
        let (settings, curve, seconds) = read().with_context(|| format!("cannot resume from {}", path.display()))?;
        Ok(Self { checkpoint, settings, curve, seconds })
    }
}

/// A run whose photographs are loaded.
pub struct Session {
    pub device: Device,
    pub capture: Capture,
    pub steps: u64,
    pub seed: u64,
    args: SessionArgs,
    resumed: Option<Stopped>,
}

impl Session {
    /// For a trainer of the type `T`.
    pub fn open<T: Trainer>(args: SessionArgs, defaults: DefaultSteps) -> Result<Self> {
        Self::open_with::<T>(args, defaults, |args, _| match &args.scene {
            Some(path) => Capture::load(&open_spared_scene::<T>(path, &args.out)?, args.size, args.train_all),
            None => Capture::built_in(args.size.unwrap_or(BUILT_IN_SIZE), args.train_all),
        })
    }

    /// The same, for a command that has its own way to `load` the photographs.
    pub fn open_with<T: Trainer>(
        args: SessionArgs,
        defaults: DefaultSteps,
        load: impl FnOnce(&SessionArgs, &Device) -> Result<Capture>,
    ) -> Result<Self> {
        check_spared::<T>(&args.out, &args.scene)?;
        let resumed = args.resume.then(|| Stopped::open::<T>(&args.out.join(CHECKPOINT))).transpose()?;
        if !args.resume && !args.overwrite {
            check_unused::<T>(&args.out)?;
        }
        let device = args.device.open()?;
        device.set_deterministic(args.deterministic);
        let capture = load(&args, &device)?;
        let judged = if args.train_all { "of them to judge by" } else { "held out" };
        say(format_args!("views: {} to train on, {} {judged}", capture.training.len(), capture.held_out.len()));
        let views = capture.training.iter().chain(&capture.held_out);
        let hidden = BTreeSet::from_iter(views.filter(|view| is_hidden(view)).map(|view| &view.name));
        if let Some(first) = hidden.first() {
            let count = hidden.len();
            tell(format_args!("warning: ignored the pictures that are all masked ({count}), such as `{first}`"));
        }
        if let Some(Vec3 { x, y, z }) = backdrop(&capture.training) {
            say(format_args!("backdrop: {x:.2} {y:.2} {z:.2}"));
        }
        let for_scenes = if device.is_gpu() { defaults.gpu } else { defaults.cpu };
        // The default may have been another device's, or another release's.
        let earlier = resumed.as_ref().and_then(|stopped| stopped.settings["steps"].as_u64());
        let steps = args.steps.or(earlier).unwrap_or(if args.scene.is_some() { for_scenes } else { defaults.built_in });
        Ok(Self { device, capture, steps, seed: args.seed, args, resumed })
    }

    /// All that a resumed run must share with the one that was stopped.
    fn settings(&self, options: &impl Serialize) -> Result<Value> {
        let mut settings = serde_json::to_value(options)?;
        settings["steps"] = self.steps.into();
        settings["seed"] = self.seed.into();
        settings["size"] = json!(self.args.size);
        settings["train_all"] = self.args.train_all.into();
        Ok(settings)
    }

    /// Trains, with checkpoints, and writes the results. `options` are the trainer's own.
    pub fn run<T: Trainer>(&self, mut trainer: T, options: &impl Serialize) -> Result<()> {
        let settings = self.settings(options)?;
        let path = self.args.out.join(CHECKPOINT);
        let mut curve: Vec<Sample> = Vec::new();
        let mut earlier_seconds = 0.0;
        if let Some(stopped) = &self.resumed {
            check_same(&stopped.settings, &settings)
                .and_then(|()| trainer.resume(&stopped.checkpoint))
                .with_context(|| format!("cannot resume from {}", path.display()))?;
            curve.clone_from(&stopped.curve);
            earlier_seconds = stopped.seconds;
            say(format_args!("resumed: at step {}", trainer.steps_taken()));
        }
        prepare(&self.args.out)?;

        let stop = StopRequest::listen()?;
        let bar = progress_bar(self.steps)?.with_position(trainer.steps_taken());
        bar.reset_eta();
        let start = Instant::now();
        let seconds = || earlier_seconds + start.elapsed().as_secs_f64();
        let mut saved = start;
        let save = |trainer: &T, curve: &[Sample]| {
            let mut checkpoint = trainer.checkpoint()?;
            checkpoint.put_value("settings", &settings)?;
            checkpoint.put_value("curve", &curve)?;
            checkpoint.put_value("seconds", &seconds())?;
            checkpoint.save(&path)
        };
        let outcome = train_with_check(&mut trainer, |trainer, progress, check_loss| {
            let warn = |warning: &str| bar.suspend(|| tell(format_args!("warning: {warning}")));
            progress.warnings.iter().for_each(|warning| warn(warning));
            bar.set_position(progress.step);
            if let Some(sample) = progress.sample {
                bar.set_message(format!("(loss {:.4}, {} {})", sample.loss, sample.size, T::PARTS));
                curve.push(sample);
            }
            let is_stopped = stop.has_come();
            if is_stopped || saved.elapsed().as_secs() >= self.args.checkpoint_every {
                // A run that has diverged must not replace its last sound checkpoint.
                check_loss()?;
                match save(trainer, &curve) {
                    outcome if is_stopped => return outcome.map(ControlFlow::Break),
                    // The disk may have room again by the end.
                    outcome => outcome.unwrap_or_else(|error| warn(&format!("{error:#}"))),
                }
                saved = Instant::now();
            }
            Ok(ControlFlow::Continue(()))
        });
        bar.finish_and_clear();
        if outcome?.is_break() {
            tell(format_args!(
                "stopped at step {}: run the same command with --resume to go on",
                trainer.steps_taken()
            ));
            return Ok(stop.obey()?);
        }
        self.device.synchronize()?;
        let device = self.device.name();
        let reserved_bytes = self.device.reserved_bytes()?;
        let folder = &self.args.out;
        let finished =
            Finished { folder, settings: &settings, device, curve: &curve, seconds: seconds(), reserved_bytes };
        // Writing the results takes time and memory, and a kill then must not cost a long run its last steps.
        if finished.seconds >= self.args.checkpoint_every as f64 {
            _ = save(&trainer, &curve);
        }
        finished.publish(&mut trainer).inspect_err(|_| {
            if save(&trainer, &curve).is_ok() {
                tell(format_args!("the training is kept: --resume tries again to write its results"));
            }
        })?;
        Ok(stop.obey()?)
    }
}

/// Only the earlier run's settings count, since a later release may have more. The trainer compares the pictures' sizes,
/// whose default may be another device's.
fn check_same(earlier: &Value, now: &Value) -> Result<()> {
    let shown = |value: &Value| match value {
        Value::Null | Value::Bool(false) => "not given".into(),
        Value::Bool(true) => "given".into(),
        value => value.to_string(),
    };
    for (name, was) in earlier.as_object().into_iter().flatten().filter(|(name, _)| *name != "size") {
        let flag = name.replace('_', "-");
        ensure!(*was == now[name], "--{flag} was {} in that run, and is {} now", shown(was), shown(&now[name]));
    }
    Ok(())
}
