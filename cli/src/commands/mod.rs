//! The subcommands, and what they share. Only this folder prints.

mod common;
mod curve;
mod field;
mod inspect;
mod mesh;
mod render;
mod results;
mod session;
mod signals;
mod splat;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Fits 3D scenes to photographs.
#[derive(Parser)]
#[command(name = "gradiance", version)]
enum Command {
    /// Trains Gaussian splats on posed photographs.
    Splat(splat::Args),
    /// Trains a radiance field on posed photographs, and exports a coloured mesh.
    Field(field::Args),
    /// Recovers a mesh, its materials and its light from posed pictures with masks, as a glTF file.
    Mesh(mesh::Args),
    /// Draws splats, a field or a mesh: an orbit as an animation, or a scene's cameras as pictures.
    Render(render::Args),
    /// Says what a scene, a model, a checkpoint or a picture holds, and what would be skipped.
    Inspect(inspect::Args),
}

/// All subcommands and their flags.
pub fn grammar() -> clap::Command {
    Command::command()
}

/// Runs what the program's arguments ask for.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Splat(args) => splat::run(args),
        Command::Field(args) => field::run(args),
        Command::Mesh(args) => mesh::run(args),
        Command::Render(args) => render::run(args),
        Command::Inspect(args) => inspect::run(args),
    };
    result.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        common::tell(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
