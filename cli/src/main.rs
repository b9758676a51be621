//! The `gradiance` command.

mod commands;

use std::process::ExitCode;

use clap::Parser;

/// Fits 3D scenes to photographs.
#[derive(Parser)]
#[command(name = "gradiance", version)]
enum Command {
    /// Trains Gaussian splats on posed photographs.
    Splat(commands::splat::Args),
    /// Trains a radiance field on posed photographs, and exports a coloured mesh.
    Field(commands::field::Args),
    /// Recovers a mesh, its materials and its light from posed pictures with masks, as a glTF file.
    Mesh(commands::mesh::Args),
    /// Draws splats, a field or a mesh: an orbit as an animation, or a scene's cameras as pictures.
    Render(commands::render::Args),
    /// Says what a scene, mesh, field, PLY file or picture holds, and what would be skipped.
    Inspect(commands::inspect::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Splat(args) => commands::splat::run(args),
        Command::Field(args) => commands::field::run(args),
        Command::Mesh(args) => commands::mesh::run(args),
        Command::Render(args) => commands::render::run(args).map(|()| ExitCode::SUCCESS),
        Command::Inspect(args) => commands::inspect::run(args).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
