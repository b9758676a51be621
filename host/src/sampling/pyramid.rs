//! The sizes of a texture's levels, and the launches that build them and fold their gradients.

use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::sampling::{
    Ancestor, Channels, Extents, FOLD_DEPTH, FoldLevels, HALVING_DEPTH, Halve, HalveTiles, MAX_LEVELS, MAX_PIXELS,
    PerPixel, Pixels,
};

use super::rows;
use crate::call::{Call, require_shape};
use crate::error::limit;
use crate::{Result, Shape};

/// Past this, a float no longer tells one texel from the next.
const MAX_SIDE: usize = 1 << 24;

/// A texture `[.., height, width, channels]` and its levels up to `last`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pyramid {
    shape: Shape,
    pub last: usize,
}

impl Pyramid {
    /// Level 0 alone.
    pub fn new(op: &'static str, shape: Shape) -> Result<Self> {
        let has_texels = matches!(shape[..], [.., height, width, _] if height > 0 && width > 0);
        require_shape(op, "texture", shape, has_texels, "[.., height, width, C] with sides of at least 1")?;
        let (texels, channels) = shape.split_at(shape.len() - 1);
        limit(op, "the side of the texture", texels[texels.len() - 2].max(texels[texels.len() - 1]) as u128, MAX_SIDE)?;
        limit(op, "the number of texels", texels.iter().map(|&size| size.max(1) as u128).product(), MAX_PIXELS)?;
        rows::channels(op, channels[0])?;
        Ok(Self { shape, last: 0 })
    }

    /// The number of the level that is 1 × 1.
    pub fn coarsest(&self) -> usize {
        let Extents { width, height } = self.extents(0);
        width.max(height).ilog2() as usize
    }

    /// With levels up to `last`, or down to 1 × 1 if that comes first.
    pub fn up_to(self, op: &'static str, last: usize) -> Result<Self> {
        let levels = limit(op, "the number of levels", last.min(self.coarsest()) as u128 + 1, MAX_LEVELS)?;
        Ok(Self { last: levels - 1, ..self })
    }

    pub fn channels(&self) -> Channels {
        rows::texel_channels(self.shape[self.shape.len() - 1])
    }

    pub fn extents(&self, level: usize) -> Extents {
        let sides = &self.shape[self.shape.len() - 3..];
        Extents { width: sides[1] as u32, height: sides[0] as u32 }.at_level(level as u32)
    }

    /// Faces, height and width.
    fn grid(&self, level: usize) -> [usize; 3] {
        let Extents { width, height } = self.extents(level);
        [self.shape[..self.shape.len() - 3].iter().product(), height as usize, width as usize]
    }

    pub fn shape(&self, level: usize) -> Vec<usize> {
        [&self.shape[..self.shape.len() - 3], &self.grid(level)[1..], &self.shape[self.shape.len() - 1..]].concat()
    }

    fn texels(&self, level: usize) -> usize {
        self.grid(level).iter().product()
    }

    /// Where a level starts in the gradient of all levels, in texels. That is on a 16-byte boundary.
    pub fn first_row(&self, level: usize) -> usize {
        (0..level).map(|finer| self.texels(finer).next_multiple_of(4)).sum()
    }

    /// Where a level after level 0 lies among the floats of a chain. Each starts on a 16-byte boundary.
    pub fn span(&self, level: usize) -> std::ops::Range<usize> {
        let floats = |level| self.texels(level) * self.channels().count as usize;
        let start = (1..level).map(|finer| floats(finer).next_multiple_of(4)).sum();
        start..start + floats(level)
    }

    /// The floats in a chain.
    pub fn chain_len(&self) -> usize {
        if self.last == 0 { 0 } else { self.span(self.last).end }
    }

    /// The levels after level 0 in a chain that starts at `start`.
    pub fn split_chain(&self, start: *mut f32) -> Vec<Output<f32>> {
        let spans = (1..=self.last).map(|level| self.span(level));
        spans.map(|span| Output::new(start.wrapping_add(span.start), span.len())).collect()
    }

    /// How many steps from `level` on halve evenly.
    fn even_steps(&self, level: usize) -> usize {
        (level..self.last).take_while(|&level| self.extents(level).halves_evenly()).count()
    }

    /// Fills `chain`, and gives its levels.
    ///
    /// # Safety
    /// Both buffers must come from `call`: level 0, and [`Pyramid::chain_len`] floats.
    pub unsafe fn build(
        &self,
        call: &Call<'_>,
        on_gpu: bool,
        texture: Input<f32>,
        chain: Output<f32>,
    ) -> Result<Vec<Output<f32>>> {
        let coarser = self.split_chain(chain.address(0, self.chain_len()));
        let channels = self.channels();
        let mut level = 0;
        while level < self.last {
            let fine = if level == 0 { texture } else { coarser[level - 1].as_input() };
            let fine_extents = self.extents(level);
            let depth = if on_gpu { self.even_steps(level).min(HALVING_DEPTH) } else { 0 };
            let grid @ [faces, _, width] = self.grid(level + 1);
            // SAFETY: each level has the size that its extents give, and is made before it is read.
            unsafe {
                with_chunk_width!(
                    channels,
                    [1, 3],
                    if depth > 0 {
                        let coarser = &coarser[level..level + depth];
                        call.launch(&HalveTiles::<W>::new(fine, coarser, faces as u32, fine_extents, channels))?
                    } else {
                        let coarse = coarser[level];
                        let coarse_width = Divisor::new(width);
                        let body = Halve::<W> { fine, coarse, fine_extents, coarse_width, channels };
                        call.launch(&PerPixel { pixels: Pixels::new(grid), body })?
                    }
                );
            }
            level += depth.max(1);
        }
        Ok(coarser)
    }

    /// Passes the gradients of all levels on to level 0, and puts that into `target`.
    ///
    /// # Safety
    /// The buffers must come from `call`: a row of channels for each texel of each level, and level 0.
    pub unsafe fn fold(&self, call: &Call<'_>, on_gpu: bool, d_levels: Output<f32>, target: Sink) -> Result<()> {
        // A launch costs the GPU more than reading the same coarse texels many times. On the CPU it is the reverse.
        let max_depth = if on_gpu { FOLD_DEPTH } else { 1 };
        let mut starts = vec![0];
        while let level = starts[starts.len() - 1]
            && level < self.last
        {
            starts.push(level + self.even_steps(level).clamp(1, max_depth));
        }
        for span in starts.windows(2).rev() {
            // SAFETY: the caller's contract, and an uneven step is a span of its own.
            unsafe { self.fold_into(call, d_levels, span[0], span[1] - span[0], (span[0] == 0).then_some(target))? };
        }
        Ok(())
    }

    /// Without a target, the level is updated where it lies.
    ///
    /// # Safety
    /// As for [`Pyramid::fold`]. The `depth` steps from `level` on must halve evenly, unless there is only one.
    unsafe fn fold_into(
        &self,
        call: &Call<'_>,
        d_levels: Output<f32>,
        level: usize,
        depth: usize,
        target: Option<Sink>,
    ) -> Result<()> {
        let channels = self.channels();
        let grid = self.grid(level);
        let [start, len] = [self.first_row(level), self.texels(level)].map(|rows| rows * channels.count as usize);
        let rows = d_levels.part(start, len);
        let (own, target) = match target {
            Some(target) => (rows.as_input(), target),
            None => (Input::ABSENT, Sink { target: rows, write: Write::Add }),
        };
        let ancestors = std::array::from_fn(|step| {
            let this = level + (step + 1).min(depth);
            let area = |level| self.extents(level).size().element_product();
            Ancestor {
                first_row: self.first_row(this) as u32,
                extents: self.extents(this),
                weight: area(this) / area(level),
            }
        });
        let d_levels = d_levels.as_input();
        let depth = depth as u32;
        let extents = self.extents(level);
        let width = Divisor::new(grid[2]);
        macro_rules! launch {
            ($width:expr, $whole:expr) => {{
                let body =
                    FoldLevels::<$width, $whole> { d_levels, own, ancestors, depth, extents, width, channels, target };
                call.launch(&PerPixel { pixels: Pixels::new(grid), body })
            }};
        }
        // SAFETY: the caller's contract; the ancestors' rows lie after those that are written.
        unsafe {
            if channels.count == 3 { launch!(3, true) } else { with_chunk_width!(channels, [1, 3], launch!(W, false)) }
        }
    }
}
