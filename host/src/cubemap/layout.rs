//! Which texels each tile of a filter reads, and how that work is shared out. See [`gradiance_kernels::cubemap`].

use std::cmp::Reverse;

use gradiance_kernels::cubemap::{JOBS_PER_BLOCK, Job, PATCH, Patch, Span};
use rayon::prelude::*;

use super::geometry::{SEARCH_MARGIN, cone, direction, row_interval, to_face};
use crate::device::thread_state::in_pool;

/// A job shorter than this many sources spends longer on its partial sums than on its products.
const MIN_JOB_LEN: usize = 64;

/// The tables of one size and cut-off.
pub(super) struct Layout {
    /// The patches that cover the wedge.
    pub tiles: Vec<Patch>,
    /// The patches that hold a texel in some tile's reach, in the cube map's order.
    pub patches: Vec<Patch>,
    /// The direction of each source, padded to 16 bytes.
    pub directions: Vec<[f32; 4]>,
    pub spans: Vec<Span>,
    pub jobs: Vec<Job>,
    /// The number of jobs that share a tile.
    pub parts: usize,
}

/// The columns `first..=last` of one row.
struct Run {
    face: usize,
    y: usize,
    first: usize,
    last: usize,
}

impl Layout {
    /// Lays out a filter as about `wanted_jobs` jobs, or one for each tile if that is more. Expects `cos_cutoff >= 0`.
    pub fn new(size: usize, cos_cutoff: f64, wanted_jobs: usize) -> Self {
        let patch = |face: usize, x: usize, y: usize| Patch { face: face as u32, x: x as u32, y: y as u32, source: 0 };
        let mut tiles: Vec<Patch> = (0..size.div_ceil(2))
            .step_by(PATCH)
            .flat_map(|y| (0..=y).step_by(PATCH).map(move |x| patch(0, x, y)))
            .collect();
        let runs: Vec<Vec<Run>> =
            in_pool(|| tiles.par_iter().map(|tile| runs_in_reach(size, cos_cutoff, tile)).collect());

        // Numbering the patches in the cube map's order makes the sources of a run consecutive.
        let side = size.div_ceil(PATCH);
        let cell = |face: usize, x: usize, y: usize| (face * side + y / PATCH) * side + x / PATCH;
        let mut needed = vec![false; 6 * side * side];
        for run in runs.iter().flatten() {
            needed[cell(run.face, run.first, run.y)..=cell(run.face, run.last, run.y)].fill(true);
        }
        let mut patches = Vec::new();
        let mut numbers = vec![0; needed.len()];
        for i in (0..needed.len()).filter(|&i| needed[i]) {
            numbers[i] = patches.len();
            let corner = patch(i / (side * side), i % side * PATCH, i / side % side * PATCH);
            patches.push(Patch { source: (numbers[i] * PATCH) as u32, ..corner });
        }
        let source = |face, x, y| ((y % PATCH * patches.len() + numbers[cell(face, x, y)]) * PATCH + x % PATCH) as u32;

        let mut directions = Vec::with_capacity(patches.len() * PATCH * PATCH);
        for row in 0..PATCH {
            for patch in &patches {
                let face = patch.face as usize;
                let x = patch.x as usize;
                let y = patch.y as usize + row;
                directions.extend(
                    (x..x + PATCH)
                        .map(|x| direction(size, face, x, y))
                        .map(|[x, y, z]| [x as f32, y as f32, z as f32, 0.0]),
                );
            }
        }

        let total: usize = runs.iter().flatten().map(|run| run.last - run.first + 1).sum();
        let parts = (wanted_jobs.min(total / MIN_JOB_LEN) / tiles.len().max(1)).max(1);
        let mut spans = Vec::new();
        let mut jobs_by_part = vec![Vec::new(); parts];
        for (number, (tile, runs)) in tiles.iter_mut().zip(&runs).enumerate() {
            tile.source = source(0, tile.x as usize, tile.y as usize);
            let first_span = spans.len();
            let mut len = 0u32;
            for run in runs {
                let offset = source(run.face, run.first, run.y).wrapping_sub(len);
                len += (run.last - run.first + 1) as u32;
                spans.push(Span { end: len, offset });
            }
            let cut = |part: usize| (len as usize * part / parts) as u32;
            for (part, jobs) in jobs_by_part.iter_mut().enumerate() {
                let begin = cut(part);
                jobs.push(Job {
                    span: (first_span + spans[first_span..].partition_point(|span| span.end <= begin)) as u32,
                    begin,
                    end: cut(part + 1),
                    slot: (number * parts + part) as u32,
                });
            }
        }

        // A block takes the same part of neighbouring tiles, which read nearly the same sources at the same time.
        // Long blocks go first, so that short ones fill the gaps at the end.
        let jobs = jobs_by_part.concat();
        let mut blocks: Vec<&[Job]> = jobs.chunks(JOBS_PER_BLOCK).collect();
        blocks.sort_by_key(|block| Reverse((block.len(), block.iter().map(|job| job.end - job.begin).max())));
        Self { jobs: blocks.concat(), tiles, patches, directions, spans, parts }
    }
}

/// For each row of the cube, the shortest run that holds every texel within the cut-off of one of `tile`'s own.
fn runs_in_reach(size: usize, cos_cutoff: f64, tile: &Patch) -> Vec<Run> {
    let search = cone(cos_cutoff);
    // `row_interval` needs a cone narrower than a half space; the texels that this drops weigh nothing.
    let cos = (cos_cutoff.acos() + SEARCH_MARGIN).cos().max(1e-9);
    let left = tile.x as usize;
    let top = tile.y as usize;
    let n = size as f64;
    let axes: Vec<[f64; 3]> = (top..size.div_ceil(2).min(top + PATCH))
        .flat_map(|y| (left..(y + 1).min(left + PATCH)).map(move |x| direction(size, 0, x, y)))
        .collect();
    let column = |u: f64| (u + 1.0) * 0.5 * n - 0.5;

    let mut runs = Vec::new();
    for face in 0..6 {
        let local = axes.iter().map(|axis| to_face(face, *axis));
        let reaching: Vec<_> = local
            .map(|axis| (axis, search.lines(size as u32, axis[1] as f32, axis[2] as f32)))
            .filter(|(_, rows)| !rows.is_empty())
            .collect();
        let first_row = reaching.iter().map(|(_, rows)| rows.start).min().unwrap_or(0);
        let end_row = reaching.iter().map(|(_, rows)| rows.end).max().unwrap_or(0);
        for y in first_row as usize..end_row as usize {
            let w = (2 * y + 1) as f64 / n - 1.0;
            let hull = (reaching.iter().filter_map(|(axis, _)| row_interval(*axis, w, cos)))
                .map(|(low, high)| (column(low).ceil().max(0.0), column(high).floor().min(n - 1.0)))
                .filter(|(first, last)| first <= last)
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            runs.extend(hull.map(|(first, last)| Run { face, y, first: first as usize, last: last as usize }));
        }
    }
    runs
}
