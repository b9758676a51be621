//! The sizes of one rendering, and the one tensor that holds what its backward pass needs.

use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::splats::{BIN, Canvas, Depth, Grid, HEADER, Lists, NEEDED, RECORD};

use super::scene::{check_sides, pair_count};
use crate::call::Call;
use crate::error::{limit, require};
use crate::{Device, Result, Tensor};

const MAX_PIXELS: usize = 1 << 31;
const MAX_CHANNELS: usize = 1 << 16;
const MAX_COLOR_FLOATS: usize = 1 << 33;
/// Bins, times the chunks of channels that each is walked for.
const MAX_TASKS: usize = 1 << 26;
const MAX_ENTRIES: usize = 1 << 30;
/// Many small Gaussians fill the room by their number, and few large ones by the bins that they cover.
const ENTRIES_PER_PAIR: usize = 3;
const ENTRIES_PER_BIN: usize = 2048;
/// The channels that one walk blends, if there are more than 4.
const CHUNK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    pub views: usize,
    pub count: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub depth: Depth,
    /// The room for entries: a multiple of 4, and not 0.
    pub capacity: usize,
}

/// The state's buffers.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// The header, then the ranges, to be zeroed together.
    pub counters: Output<u32>,
    pub order: Output<u32>,
    pub ids: Output<u32>,
    pub regions: Output<u32>,
    pub records: Output<f32>,
    pub colors: Output<f32>,
    endings: Output<u32>,
    depth_sums: Output<f32>,
}

impl Parts {
    pub fn header(&self) -> Output<u32> {
        self.counters.part(0, HEADER)
    }

    pub fn ranges(&self) -> Output<u32> {
        self.counters.part(HEADER, self.counters.count() - HEADER)
    }
}

impl Plan {
    /// Checks the limits. `entries` is the caller's choice of room, or 0.
    pub fn new(
        op: &'static str,
        [views, count]: [usize; 2],
        [height, width, channels]: [usize; 3],
        depth: Depth,
        entries: usize,
    ) -> Result<Self> {
        let pairs = pair_count(op, views, count)?;
        check_sides(op, height, width)?;
        limit(op, "the number of pixels", views as u128 * height as u128 * width as u128, MAX_PIXELS)?;
        limit(op, "the number of channels", channels as u128, MAX_CHANNELS)?;
        limit(op, "`entries`", entries as u128, MAX_ENTRIES)?;
        let plan = Self { views, count, height, width, channels, depth, capacity: 0 };
        let stride = plan.color_stride();
        limit(op, "the number of colour channels of all Gaussians", (pairs * stride) as u128, MAX_COLOR_FLOATS)?;
        let tasks = plan.bins() * stride.div_ceil(CHUNK);
        limit(op, "the number of tiles, times the channels over 16", tasks as u128, MAX_TASKS)?;
        let wanted = if entries == 0 { ENTRIES_PER_PAIR * pairs + ENTRIES_PER_BIN * plan.bins() } else { entries };
        Ok(Self { capacity: wanted.min(count * plan.bins()).clamp(1, MAX_ENTRIES).next_multiple_of(4), ..plan })
    }

    pub fn pairs(&self) -> usize {
        self.views * self.count
    }

    pub fn pixels(&self) -> [usize; 3] {
        [self.views, self.height, self.width]
    }

    pub fn image(&self) -> [usize; 4] {
        [self.views, self.height, self.width, self.channels]
    }

    pub fn depth_image(&self) -> [usize; 3] {
        if self.depth == Depth::None { [self.views, 0, 0] } else { self.pixels() }
    }

    pub fn columns(&self) -> usize {
        self.width.div_ceil(BIN as usize)
    }

    fn bins_per_view(&self) -> usize {
        self.columns() * self.height.div_ceil(BIN as usize)
    }

    pub fn bins(&self) -> usize {
        self.views * self.bins_per_view()
    }

    pub fn has_depth(&self) -> bool {
        self.depth != Depth::None
    }

    /// The depth is blended as one more channel.
    pub fn blended_channels(&self) -> usize {
        self.channels + usize::from(self.has_depth())
    }

    pub fn color_stride(&self) -> usize {
        if self.blended_channels() <= 4 { 4 } else { self.blended_channels().next_multiple_of(CHUNK) }
    }

    pub fn grid(&self) -> Grid {
        Grid {
            width: self.width as u32,
            height: self.height as u32,
            views: self.views as u32,
            count: self.count as u32,
            columns: Divisor::new(self.columns()),
            bins_per_view: Divisor::new(self.bins_per_view()),
        }
    }

    fn part_lens(&self) -> [usize; 8] {
        let pairs = self.pairs();
        let pixels: usize = self.pixels().iter().product();
        let depth_sums = if self.depth == Depth::Expected { pixels } else { 0 };
        let colors = pairs * self.color_stride();
        [HEADER + 2 * self.bins(), pairs, self.capacity, self.capacity, RECORD * pairs, colors, 2 * pixels, depth_sums]
    }

    /// Each part starts on a multiple of this, so that no record straddles two sectors of memory.
    const ALIGNMENT: usize = 32;

    fn words(&self) -> usize {
        self.part_lens().iter().map(|len| len.next_multiple_of(Self::ALIGNMENT)).sum()
    }

    fn parts(&self, words: Output<u32>) -> Parts {
        let mut start = 0;
        let [counters, order, ids, regions, records, colors, endings, depth_sums] = self.part_lens().map(|len| {
            let part = words.part(start, len);
            start += len.next_multiple_of(Self::ALIGNMENT);
            part
        });
        let [records, colors, depth_sums] = [records, colors, depth_sums].map(Output::cast);
        Parts { counters, order, ids, regions, records, colors, endings, depth_sums }
    }

    /// Room for a forward pass to fill: in `state`, which must be of this plan, or else in scratch.
    pub fn room<'a>(&self, call: &mut Call<'a>, state: Option<&'a mut State>) -> Result<Parts> {
        Ok(self.parts(match state {
            Some(state) => call.write("state", state.words.view_mut(), &[self.words()])?.cast(),
            None => call.scratch(&[self.words()])?,
        }))
    }

    /// What a forward pass left. Kernels must only read it.
    pub fn saved<'a>(&self, call: &mut Call<'a>, state: &'a State) -> Result<Parts> {
        // The room for entries changes no result, and only lays out the state.
        let saved = state.plan;
        let is_alike = saved == Self { capacity: saved.capacity, ..*self };
        require(call.op(), "saved_state", saved, is_alike, format_args!("one for {self:?}"))?;
        let words = call.read("saved_state", state.words.view(), &[saved.words()])?;
        Ok(saved.parts(Output::new(words.address(0, saved.words()).cast_mut().cast(), saved.words())))
    }

    pub fn canvas(&self, parts: &Parts, background: Input<f32>) -> Canvas {
        let lists = Lists {
            grid: self.grid(),
            header: parts.header().as_input(),
            order: parts.order.as_input(),
            ranges: parts.ranges().as_input(),
            ids: parts.ids.as_input(),
            regions: parts.regions.as_input(),
            records: parts.records.as_input(),
            colors: parts.colors.as_input(),
            color_stride: self.color_stride() as u32,
        };
        let Parts { endings, depth_sums, .. } = *parts;
        Canvas { lists, background, channels: self.channels, depth: self.depth, endings, depth_sums }
    }
}

/// The sorted lists and each pixel's end. Its indices all lead within it, so it is safe with any inputs of its sizes.
#[derive(Debug)]
pub(super) struct State {
    /// Only the parts that have been written are ever read.
    words: Tensor<i32>,
    plan: Plan,
}

impl State {
    /// It must not leave the crate until a forward pass has filled it.
    pub fn unwritten(device: &Device, plan: Plan) -> Result<Self> {
        Ok(Self { words: device.unwritten([plan.words()])?, plan })
    }

    pub fn entries(&self) -> Result<usize> {
        Ok(self.words.view().slice(0, NEEDED..=NEEDED)?.item()? as u32 as usize)
    }
}
