//! OpenEXR, whose colours may be grey or lie in a named layer. `image` reads neither.

use std::path::Path;

use exr::meta::MetaData;
use exr::meta::header::Header;
use exr::prelude::{ReadChannels, ReadLayers, ReadSpecificChannel, Vec2};
use image::{DynamicImage, Rgba32FImage};

use crate::error::Parsed;

/// The part that is read, and the names of its red or grey, green, blue and alpha channels.
pub(crate) struct Layer {
    header: Header,
    channels: [String; 4],
}

impl Layer {
    /// The unnamed layer, else the one that Blender calls `Combined`, else the first with colours.
    pub fn choose(path: &Path) -> Parsed<Self> {
        let headers = MetaData::read_from_file(path, false)?.headers;
        let names =
            |header: &Header| Vec::from_iter(header.channels.list.iter().map(|channel| channel.name.to_string()));
        let mut layers = Vec::new();
        for header in headers.iter().filter(|header| !header.deep) {
            let names = names(header);
            for name in &names {
                let (prefix, last) = name.split_at(name.rfind('.').map_or(0, |dot| dot + 1));
                let has = |channel: &str| names.contains(&format!("{prefix}{channel}"));
                let is_grey = last == "Y" && !["X", "RY", "G", "B"].into_iter().any(has);
                if is_grey || last == "R" && has("G") && has("B") {
                    let channels = [last, "G", "B", "A"].map(|channel| format!("{prefix}{channel}"));
                    let rank = (is_grey, !prefix.is_empty(), !prefix.contains("Combined"));
                    layers.push((rank, Self { header: header.clone(), channels }));
                }
            }
        }
        let best = layers.into_iter().min_by_key(|layer| layer.0).map(|layer| layer.1);
        let found = headers.iter().flat_map(names).collect::<Vec<_>>().join(", ");
        Ok(best.ok_or(format!("it has no flat layer of R, G and B, or of Y alone; its channels are {found}"))?)
    }

    /// That of the display window.
    pub fn size(&self) -> [u32; 2] {
        let size = self.header.shared_attributes.display_window.size;
        [size.0 as u32, size.1 as u32]
    }

    /// Linear, with premultiplied alpha.
    pub fn read(&self, path: &Path) -> Parsed<DynamicImage> {
        let [width, height] = self.size();
        let data = self.header.own_attributes.layer_position;
        let display = self.header.shared_attributes.display_window.position;
        let [first, green, blue, alpha] = self.channels.each_ref().map(String::as_str);
        let is_grey = first.ends_with('Y');
        let put = move |image: &mut Rgba32FImage, place: Vec2<usize>, (r, g, b, a): (f32, f32, f32, f32)| {
            let x = u32::try_from(place.0 as i64 + i64::from(data.0) - i64::from(display.0));
            let y = u32::try_from(place.1 as i64 + i64::from(data.1) - i64::from(display.1));
            if let Some(pixel) = x.ok().zip(y.ok()).and_then(|(x, y)| image.get_pixel_mut_checked(x, y)) {
                pixel.0 = if is_grey { [r, r, r, a] } else { [r, g, b, a] };
            }
        };
        let channels = exr::prelude::read().no_deep_data().largest_resolution_level().specific_channels();
        let channels = channels.required(first).optional(green, 0.0).optional(blue, 0.0).optional(alpha, 1.0);
        let pixels = channels.collect_pixels(move |_, _| Rgba32FImage::new(width, height), put);
        Ok(pixels.first_valid_layer().all_attributes().from_file(path)?.layer_data.channel_data.pixels.into())
    }
}
