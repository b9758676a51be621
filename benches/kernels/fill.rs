//! Filling the gaps between a baked texture's charts, and all of one from a single texel.

use gradiance::sampling::*;
use gradiance::{Result, Vec3};

use crate::{Bench, both_passes};

pub fn run(bench: &Bench) -> Result<()> {
    let side = bench.scaled(2048, 1024);
    let in_disc =
        |row: usize, column: usize| (row % 100).abs_diff(50).pow(2) + (column % 100).abs_diff(50).pow(2) < 2000;
    let workloads = [("charts", in_disc as fn(usize, usize) -> bool), ("one_texel", |row, column| row + column == 0)];
    for (name, is_known) in workloads.into_iter().filter(|(name, _)| bench.wants(name, &["fill_texels"])) {
        let texture = bench.uniform::<Vec3>(&[side, side], 0.0, 1.0)?;
        let known = bench.generate(&[side, side], |_, index| u8::from(is_known(index / side, index % side)))?;
        let upstream = bench.normal::<Vec3>(&[side, side])?;
        let texture = texture.view();
        let op = FillTexels::new(FillTexelsInputs { texture, known: known.view() });
        both_passes!(bench, name, "fill_texels", op, [texture], upstream.view(), FillTexelsGrads<Vec3> { texture: texture });
    }
    Ok(())
}
