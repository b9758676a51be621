//! The numbers and pictures in a file's binary chunk.
//!
//! The readers of `gltf` panic on an index or a type that is wrong, so only its container and its schema are used.

use gltf::json::accessor::{ComponentType, GenericComponentType};
use gltf::json::root::Get;
use gltf::json::validation::Checked::Valid;
use gltf::json::{Accessor, Index, Root, Texture, buffer};
use gradiance::Vec3;

use crate::error::{Locate, Parsed, ensure};
use crate::memory::require_memory;
use crate::picture::Picture;

pub(super) struct Document<'a> {
    pub root: Root,
    pub binary: &'a [u8],
}

impl Document<'_> {
    pub fn get<T>(&self, kind: &str, index: Index<T>) -> Parsed<&T>
    where
        Root: Get<T>,
    {
        Ok(self.root.get(index).ok_or_else(|| format!("there is no {kind} {index}"))?)
    }

    /// Its bytes, and their stride if it has one.
    fn view(&self, index: Option<Index<buffer::View>>) -> Parsed<(&[u8], Option<usize>)> {
        const ELSEWHERE: &str = "its data is compressed, or is not in the file's binary chunk";
        let view = self.get("buffer view", index.ok_or(ELSEWHERE)?)?;
        ensure!(self.get("buffer", view.buffer)?.uri.is_none(), "{ELSEWHERE}");
        let rest = self.binary.get(view.byte_offset.unwrap_or_default().0 as usize..);
        let bytes = rest.and_then(|rest| rest.get(..view.byte_length.0 as usize));
        Ok((bytes.ok_or("its buffer view runs past the end of the file")?, view.byte_stride.map(|stride| stride.0)))
    }

    /// The first `N` numbers of each element.
    pub fn rows<const N: usize>(&self, index: Index<Accessor>) -> Parsed<Vec<[f64; N]>> {
        self.read_rows(self.get("accessor", index)?).at(format_args!("accessor {index}"))
    }

    fn read_rows<const N: usize>(&self, accessor: &Accessor) -> Parsed<Vec<[f64; N]>> {
        ensure!(accessor.sparse.is_none(), "it is sparse, which is not supported");
        let (Valid(GenericComponentType(kind)), Valid(shape)) = (accessor.component_type, accessor.type_) else {
            return Err("its type is unknown".into());
        };
        ensure!(shape.multiplicity() >= N, "its elements have {} numbers, expected {N}", shape.multiplicity());
        let (bytes, stride) = self.view(accessor.buffer_view)?;
        let bytes = bytes.get(accessor.byte_offset.unwrap_or_default().0 as usize..).unwrap_or_default();
        let element = kind.size() * shape.multiplicity();
        let stride = stride.unwrap_or(element);
        ensure!(stride >= element, "its stride of {stride} bytes is less than an element");
        let count = accessor.count.0 as usize;
        let elements = bytes.chunks(stride).filter_map(|chunk| chunk.get(..element)).take(count);
        let number = |bytes: &[u8]| {
            let bits = bytes[..kind.size()].iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
            let (value, full): (f64, f64) = match kind {
                ComponentType::F32 => (f32::from_bits(bits).into(), 1.0),
                ComponentType::U32 => (bits.into(), 1.0),
                ComponentType::U16 => (bits.into(), 65_535.0),
                ComponentType::U8 => (bits.into(), 255.0),
                ComponentType::I16 => ((bits as i16).into(), 32_767.0),
                ComponentType::I8 => ((bits as i8).into(), 127.0),
            };
            if accessor.normalized { (value / full).max(-1.0) } else { value }
        };
        let rows: Vec<[f64; N]> =
            elements.map(|bytes| std::array::from_fn(|lane| number(&bytes[lane * kind.size()..]))).collect();
        ensure!(rows.len() == count, "its buffer view holds {} of its {count} elements", rows.len());
        ensure!(rows.as_flattened().iter().all(|number| number.is_finite()), "it holds a number that is not finite");
        Ok(rows)
    }

    /// The colours as they are stored, from 0 to 1.
    pub fn picture(&self, index: Index<Texture>) -> Parsed<Picture> {
        let read = || -> Parsed<_> {
            let image = self.get("image", self.get("texture", index)?.source)?;
            let image = image::load_from_memory(self.view(image.buffer_view)?.0)?;
            let texels = u64::from(image.width()) * u64::from(image.height());
            require_memory(24 * texels, format_args!("its {texels} texels"))?;
            Ok(image.into_rgb32f())
        };
        let image = read().at(format_args!("texture {index}"))?;
        let pixels = image.chunks_exact(3).map(Vec3::from_slice).collect();
        Ok(Picture { width: image.width() as usize, height: image.height() as usize, pixels })
    }
}
