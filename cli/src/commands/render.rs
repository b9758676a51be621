//! `gradiance render`.

use std::f32::consts::TAU;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use gradiance::camera::{Camera, Pinhole};
use gradiance::glam::Quat;
use gradiance::{Tensor, Vec3};
use gradiance_io::{Picture, Scene, Splats, write_atomically};
use rayon::prelude::*;

use super::common::{DeviceArgs, ending, picture_name, progress_bar, say, up_to, warn};
use super::mesh::open_painter;
use crate::field::RadianceField;
use crate::fit::{frames_by_name, require_pictures, rigid_view_matrix};
use crate::splat::Painter;

const ORBIT_SIZE: usize = 480;
/// In radians.
const FIELD_OF_VIEW: f32 = 0.8;
const ELEVATION: f32 = 0.45;
/// In hundredths of a second.
const FRAME_TIME: u16 = 6;
/// Of a picture and its copies, while it is encoded.
const BYTES_PER_PIXEL: usize = 32;

#[derive(Clone, Copy, ValueEnum)]
enum Axis {
    X,
    Y,
    Z,
    #[value(name = "-x")]
    NegativeX,
    #[value(name = "-y")]
    NegativeY,
    #[value(name = "-z")]
    NegativeZ,
}

#[derive(clap::Args)]
pub struct Args {
    /// A PLY file of splats from any trainer, the safetensors file of a field or its checkpoint, or a .glb file.
    model: PathBuf,
    /// Draws each camera of this scene as a picture, in place of the orbit.
    #[arg(long, conflicts_with_all = ["frames", "up"])]
    scene: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
    /// The longest side in pixels [default: 480, or with --scene the cameras' own].
    #[arg(long, value_name = "N", value_parser = up_to(16_384))]
    size: Option<usize>,
    /// The frames of the orbit.
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = up_to(3600))]
    frames: usize,
    /// The axis that points up in the orbit [default: -y, or y for a .glb file].
    #[arg(long, allow_hyphen_values = true)]
    up: Option<Axis>,
    /// The light on a .glb file, as a latitude-longitude picture with +y up [default: a built-in sky].
    #[arg(long, value_name = "FILE")]
    env: Option<PathBuf>,
    /// Draws in front of white, and not black.
    #[arg(long)]
    white: bool,
    /// For splats that were trained with antialiasing.
    #[arg(long)]
    antialias: bool,
    /// The folder for the results.
    #[arg(long, value_name = "DIR", default_value = "gradiance-out")]
    out: PathBuf,
    /// Replaces files that are there.
    #[arg(long)]
    overwrite: bool,
}

/// The middle of the Gaussians and the distance within which most lie, by ranks, since captures have far outliers.
fn bulk(splats: &Splats) -> Option<(Vec3, f32)> {
    let rank = |mut values: Vec<f32>, share: f32| {
        values.sort_by(f32::total_cmp);
        values.get((share * values.len() as f32) as usize).copied()
    };
    let means = || splats.means.iter().filter(|mean| mean.is_finite());
    let [x, y, z] = [0, 1, 2].map(|axis| rank(means().map(|mean| mean[axis]).collect(), 0.5));
    let centre = Vec3::new(x?, y?, z?);
    let reach = |(mean, scales): (&Vec3, &Vec3)| mean.distance(centre) + scales.max_element().exp();
    let reaches = splats.means.iter().zip(&splats.scales).map(reach).filter(|reach| reach.is_normal());
    Some((centre, rank(reaches.collect(), 0.8)?))
}

fn is_asset(args: &Args) -> bool {
    ending(&args.model).as_deref() == Some("glb")
}

fn orbit(args: &Args, centre: Vec3, radius: f32) -> gradiance::Result<Vec<Camera>> {
    let up = args.up.unwrap_or(if is_asset(args) { Axis::Y } else { Axis::NegativeY });
    let up = [Vec3::X, Vec3::Y, Vec3::Z, Vec3::NEG_X, Vec3::NEG_Y, Vec3::NEG_Z][up as usize];
    let size = args.size.unwrap_or(ORBIT_SIZE);
    let pinhole = Pinhole::from_fov_y(size, (size * 3).div_ceil(4), FIELD_OF_VIEW);
    let first =
        (up.any_orthonormal_vector() * ELEVATION.cos() + up * ELEVATION.sin()) * radius / (FIELD_OF_VIEW / 2.0).sin();
    let eye = |frame: usize| centre + Quat::from_axis_angle(up, TAU * frame as f32 / args.frames as f32) * first;
    (0..args.frames).map(|frame| Camera::look_at(eye(frame), centre, up, pinhole)).collect()
}

fn gif_frame(picture: &Picture) -> gif::Frame<'static> {
    let bytes: Vec<u8> =
        picture.pixels.iter().flat_map(Vec3::to_array).map(|value| (255.0 * value + 0.5) as u8).collect();
    let mut frame = gif::Frame::from_rgb_speed(picture.width as u16, picture.height as u16, &bytes, 10);
    frame.delay = FRAME_TIME;
    frame.make_lzw_pre_encoded();
    frame
}

fn write_gif(path: &Path, frames: &[gif::Frame<'_>]) -> gradiance_io::Result<()> {
    write_atomically(path, |file| {
        let encode = || {
            let mut encoder = gif::Encoder::new(file, frames[0].width, frames[0].height, &[])?;
            encoder.set_repeat(gif::Repeat::Infinite)?;
            frames.iter().try_for_each(|frame| encoder.write_lzw_pre_encoded_frame(frame))?;
            encoder.into_inner().map(drop)
        };
        encode().map_err(io::Error::other)
    })
}

/// The cameras to draw from, and the files that their pictures go to.
struct Shots<'a> {
    args: &'a Args,
    cameras: Vec<Camera>,
    files: Vec<PathBuf>,
}

impl<'a> Shots<'a> {
    /// For a model that lies mostly within `radius` of `centre`. It refuses to replace files unasked.
    fn plan(args: &'a Args, centre: Vec3, radius: f32) -> Result<Self> {
        let (cameras, files) = match &args.scene {
            Some(path) => {
                let scene = Scene::open(path)?;
                warn(&scene.warnings);
                let frames = frames_by_name(&scene);
                let cameras = frames.iter().map(|frame| frame.pinhole_camera(args.size));
                let names = frames.iter().enumerate().map(|(number, frame)| picture_name(number, &frame.name));
                (cameras.collect::<Result<_, _>>()?, names.map(|name| args.out.join("views").join(name)).collect())
            }
            None => (orbit(args, centre, radius)?, vec![args.out.join("orbit.gif")]),
        };
        for file in &files {
            ensure!(
                args.overwrite || !file.exists(),
                "{} exists: give --overwrite to replace it, or another --out",
                file.display()
            );
        }
        Ok(Self { args, cameras, files })
    }

    /// `paint` gives what a camera sees in front of a background, as `[1, height, width]`.
    fn take(self, paint: impl Fn(&Camera, Vec3) -> Result<Tensor<Vec3>>) -> Result<()> {
        let Self { args, cameras, files } = self;
        // Encoding is the slow part, so each core gets a picture.
        let batch = rayon::current_num_threads().min(cameras.len());
        require_pictures(batch, cameras[0].pinhole(), BYTES_PER_PIXEL)?;
        let folder = files[0].parent().unwrap_or(&args.out);
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let background = if args.white { Vec3::ONE } else { Vec3::ZERO };
        let bar = progress_bar(cameras.len() as u64)?;
        let draw = |camera: &Camera| {
            bar.inc(1);
            Ok(Picture::download(paint(camera, background)?.view())?)
        };
        let mut frames = Vec::new();
        for (index, cameras) in cameras.chunks(batch).enumerate() {
            let pictures = cameras.iter().map(draw).collect::<Result<Vec<_>>>()?;
            if args.scene.is_some() {
                pictures.par_iter().zip(&files[index * batch..]).try_for_each(|(picture, file)| picture.save(file))?;
            } else {
                frames.par_extend(pictures.par_iter().map(gif_frame));
            }
        }
        bar.finish_and_clear();
        if args.scene.is_some() {
            say(format_args!("pictures: {}", folder.display()));
        } else {
            write_gif(&files[0], &frames)?;
            say(format_args!("animation: {}", files[0].display()));
        }
        Ok(())
    }
}

fn splats(args: &Args) -> Result<()> {
    let splats = Splats::open(&args.model)?;
    warn(&splats.warnings);
    let (centre, radius) =
        bulk(&splats).with_context(|| format!("{} has no Gaussians to draw", args.model.display()))?;
    let shots = Shots::plan(args, centre, radius)?;
    let gaussians = &splats.upload(&args.device.open()?)?;
    let painter = Painter { gaussians, degree: splats.degree, antialias: args.antialias, near: 0.01 * radius };
    shots.take(|camera, background| Ok(painter.draw(rigid_view_matrix(camera), camera.pinhole(), background)?))
}

fn field(args: &Args) -> Result<()> {
    let field = RadianceField::open(&args.model, &args.device.open()?)?;
    let (centre, distance) = field.viewpoint();
    // Only from where it was seen is a field with a background clear.
    Shots::plan(args, centre, distance * (FIELD_OF_VIEW / 2.0).sin())?
        .take(|camera, background| field.render(camera, background))
}

fn asset(args: &Args) -> Result<()> {
    let painter = open_painter(&args.model, args.env.as_deref(), &args.device)?;
    let (centre, radius) = painter.ball();
    Shots::plan(args, centre, radius)?.take(|camera, background| painter.draw_over(camera, background))
}

pub fn run(args: Args) -> Result<()> {
    let model = args.model.display();
    let ending = ending(&args.model).unwrap_or_default();
    ensure!(args.env.is_none() || ending == "glb", "--env lights only a .glb file, and {model} is not one");
    ensure!(!args.antialias || ending == "ply", "--antialias is only for splats, and {model} is not a .ply file");
    match ending.as_str() {
        "ply" => splats(&args),
        "safetensors" => field(&args),
        "glb" => asset(&args),
        _ => bail!("cannot draw {model}: expected splats (.ply), a field (.safetensors) or a mesh (.glb)"),
    }
}
