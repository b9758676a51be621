//! The launches that turn ellipses into pictures, and the pictures' gradients into a row for each ellipse.

use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::primitives::Count;
use gradiance_kernels::splats::{
    Blend, Canvas, DRAWN, ENTRIES, GradientRows, Intake, ListEntries, MOMENTS, MarkEntries, NEEDED, PackColors,
    Unblend, UnpackColors,
};

use super::plan::{Parts, Plan, State};
use crate::Result;
use crate::call::{Call, Scattered};
use crate::primitives::{Pairs, Scanner, Sorter};

/// Evaluates `$body` with `$chunk` as the number of channels that one walk takes.
macro_rules! with_chunk {
    ($plan:expr, |$chunk:ident| $body:expr) => {
        match $plan.blended_channels() {
            0..=3 => with_chunk!($chunk = 3, $body),
            4 => with_chunk!($chunk = 4, $body),
            _ => with_chunk!($chunk = 16, $body),
        }
    };
    ($chunk:ident = $size:literal, $body:expr) => {{
        const $chunk: usize = $size;
        $body
    }};
}

/// The image, the alpha and the depth, or their gradients. Each may be absent.
pub(super) type Pictures<B> = [B; 3];

/// A colour for each of `rows` ellipses, which are those of one view or of all.
#[derive(Clone, Copy)]
pub(super) struct Colors {
    pub values: Input<f32>,
    pub rows: usize,
}

/// The buffers of a forward pass.
#[derive(Clone, Copy)]
pub(super) struct Blending {
    plan: Plan,
    parts: Parts,
    /// Where the ellipses go.
    pub intake: Intake,
    /// One word for the number of entries that are needed, or absent.
    pub needed: Output<i32>,
    by_depth: Sorter,
    starts: Scanner,
    by_bin: Sorter,
}

impl Blending {
    pub fn new(call: &mut Call<'_>, plan: Plan, parts: Parts) -> Result<Self> {
        let pairs = plan.pairs();
        let ordered = Pairs { keys: call.scratch(&[pairs])?, values: parts.order };
        let spare = Pairs::new(call, pairs)?;
        let by_depth = Sorter::new(call, u32::BITS, ordered, spare)?;
        let listed = Pairs { keys: call.scratch(&[plan.capacity])?, values: parts.ids };
        // The regions are marked only after the sort.
        let spare = Pairs { keys: parts.regions, values: call.scratch(&[plan.capacity])? };
        let by_bin = Sorter::new(call, plan.bins().next_power_of_two().ilog2(), listed, spare)?;
        let intake = Intake {
            grid: plan.grid(),
            records: parts.records,
            keys: by_depth.unsorted().keys,
            boxes: call.scratch(&[pairs, 2])?,
            sizes: call.scratch(&[pairs])?,
        };
        Ok(Self { plan, parts, intake, needed: Output::ABSENT, by_depth, starts: Scanner::new(call, pairs)?, by_bin })
    }

    /// What a backward pass reads: the saved state, or else scratch, with the forward pass that must fill it.
    pub fn unless_saved<'a>(
        call: &mut Call<'a>,
        plan: Plan,
        saved: Option<&'a State>,
    ) -> Result<(Parts, Option<Self>)> {
        if let Some(state) = saved {
            return Ok((plan.saved(call, state)?, None));
        }
        let parts = plan.room(call, None)?;
        Ok((parts, Some(Self::new(call, plan, parts)?)))
    }

    /// Takes the ellipses in by `admit`, which also gives them their colours unless `colors` does, and blends them.
    ///
    /// # Safety
    /// All buffers must come from `call` and be of this plan's sizes, and `admit` offer every pair to the intake.
    pub unsafe fn draw(
        &self,
        call: &Call<'_>,
        admit: impl Fn() -> Result<()>,
        colors: Option<Colors>,
        background: Input<f32>,
        [image, alpha, depth]: Pictures<Output<f32>>,
    ) -> Result<()> {
        let canvas = self.plan.canvas(&self.parts, background);
        // SAFETY: the caller's contract, and each step reads what those before it wrote.
        let launch = || unsafe {
            call.clear(self.parts.counters)?;
            admit()?;
            colors.map_or(Ok(()), |colors| call.launch(&self.pack_colors(colors)))?;
            self.list(call)?;
            with_chunk!(self.plan, |C| call.launch(&Blend::<C> { canvas, image, alpha, depth }))
        };
        call.device().rehearse(call.op(), launch);
        launch()
    }

    pub fn padded_colors(&self) -> Output<f32> {
        self.parts.colors
    }

    fn pack_colors(&self, colors: Colors) -> PackColors {
        PackColors {
            colors: colors.values,
            rows: Divisor::new(colors.rows),
            channels: self.plan.channels,
            with_depth: self.plan.has_depth(),
            intake: self.intake,
            quads: Divisor::new(self.plan.color_stride() / 4),
            padded: self.parts.colors,
        }
    }

    /// # Safety
    /// The counters must be zeroed, and the intake filled.
    unsafe fn list(&self, call: &Call<'_>) -> Result<()> {
        let Self { plan, parts, intake, by_depth, starts, by_bin, .. } = *self;
        let header = parts.header();
        let [drawn, needed, entries] = [DRAWN, NEEDED, ENTRIES].map(|word| header.part(word, 1));
        let order = parts.order.as_input();
        // SAFETY: the caller's contract, and the header counts what each step has written.
        unsafe {
            by_depth.sort_places(call, drawn)?;
            starts.scan(call, intake.sizes.as_input(), order, drawn.as_input(), needed)?;
            call.launch(&ListEntries {
                header,
                needed: self.needed,
                order,
                starts: starts.sums.as_input(),
                boxes: intake.boxes.as_input(),
                columns: plan.columns() as u32,
                capacity: plan.capacity as u32,
                bins: by_bin.unsorted().keys,
                ids: by_bin.unsorted().values,
            })?;
            by_bin.sort(call, entries.as_input())?;
            call.launch(&MarkEntries {
                grid: intake.grid,
                entries: Count { most: plan.capacity, actual: entries.as_input() },
                bins: by_bin.sorted.keys.as_input(),
                ids: parts.ids.as_input(),
                records: parts.records.as_input(),
                ranges: parts.ranges(),
                regions: parts.regions,
            })
        }
    }
}

/// The buffers of a backward pass.
#[derive(Clone, Copy)]
pub(super) struct Unblending {
    plan: Plan,
    sums: Scattered,
    pub rows: GradientRows,
}

impl Unblending {
    pub fn new(call: &mut Call<'_>, plan: Plan) -> Result<Self> {
        let stride = MOMENTS + plan.color_stride();
        let values = call.scratch(&[plan.pairs(), stride])?;
        Ok(Self { plan, sums: call.scattered_into(Sink::set(values))?, rows: GradientRows { values, stride } })
    }

    /// Fills the rows, and the background's gradient.
    ///
    /// # Safety
    /// All buffers must come from `call` and be of this plan's sizes, and a forward pass have filled the canvas.
    pub unsafe fn sum(
        &self,
        call: &mut Call<'_>,
        canvas: Canvas,
        [d_image, d_alpha, d_depth]: Pictures<Input<f32>>,
        d_background: Scattered,
        wants_absolute: bool,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            with_chunk!(self.plan, |C| call.scatter([self.sums, d_background], |[rows, d_background], _| {
                Unblend::<C> { canvas, d_image, d_alpha, d_depth, wants_absolute, rows, d_background }
            }))
        }
    }

    /// Gives the gradient of `count` colours, if that is wanted.
    ///
    /// # Safety
    /// The rows must be filled, and the sink come from `call`, for the ellipses of one view or of all.
    pub unsafe fn unpack_colors(&self, call: &Call<'_>, count: usize, d_colors: Sink) -> Result<()> {
        let Plan { channels, .. } = self.plan;
        let repeats = self.plan.pairs() / count.max(1);
        let quads = Divisor::new(channels.div_ceil(4));
        let kernel = UnpackColors { rows: self.rows, count, repeats, channels, quads, d_colors };
        // SAFETY: the caller's contract.
        if d_colors.is_wanted() { unsafe { call.launch(&kernel) } } else { Ok(()) }
    }
}
