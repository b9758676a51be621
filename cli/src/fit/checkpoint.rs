//! A run's state in one safetensors file. `docs/checkpoints.md` describes it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use gradiance::operator::{ElementType, ScalarType};
use gradiance::{Device, Element, Tensor, View};
use gradiance_io::{require_memory, write_atomically};
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The only key of the metadata. Several would be written in a random order.
const KEY: &str = "gradiance";
/// Raised whenever an older program would misread a new file. Every earlier version must stay readable.
const VERSION: u64 = 1;
/// That of the safetensors format, in bytes.
const MAX_HEADER: u64 = 100_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Header {
    version: u64,
    kind: String,
    step: u64,
    #[serde(flatten)]
    values: Map<String, Value>,
}

#[derive(Clone, Debug)]
struct Array {
    dtype: Dtype,
    /// With each element opened into last axes.
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

fn layout_of<T: Element>(shape: &[usize]) -> (Dtype, Vec<usize>) {
    let ElementType { scalar, axes, .. } = ElementType::of::<T>();
    let dtype = match scalar {
        ScalarType::I32 => Dtype::I32,
        ScalarType::U8 => Dtype::U8,
        _ => Dtype::F32,
    };
    (dtype, [shape, axes].concat())
}

/// What a [`Trainer`](super::Trainer) needs to go on, kept to the bit.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    header: Header,
    arrays: BTreeMap<String, Array>,
}

impl Checkpoint {
    /// Reads what [`save`](Self::save) wrote, in this release or an earlier one.
    ///
    /// # Errors
    /// If the file is missing, damaged, of another kind or of a newer version.
    pub fn open(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let header = read_header(path)?;
            let length = path.metadata()?.len();
            require_memory(length.saturating_mul(3), format_args!("its {length} bytes")).map_err(Error::from_boxed)?;
            let bytes = std::fs::read(path)?;
            let tensors = SafeTensors::deserialize(&bytes).context("it is cut short or damaged")?;
            let array = |(name, tensor): (&str, TensorView<'_>)| {
                (
                    name.into(),
                    Array { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes: tensor.data().into() },
                )
            };
            Ok(Self { header, arrays: tensors.iter().map(array).collect() })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Replaces a file only when the new one is whole. The same state always gives the same bytes.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut arrays = Vec::new();
        for (name, Array { dtype, shape, bytes }) in &self.arrays {
            arrays.push((name, TensorView::new(*dtype, shape.clone(), bytes)?));
        }
        let metadata = HashMap::from([(KEY.into(), serde_json::to_string(&self.header)?)]);
        let bytes = safetensors::serialize(arrays, Some(metadata))?;
        Ok(write_atomically(path, |file| file.write_all(&bytes))?)
    }

    /// The [`KIND`](super::Trainer::KIND) of its trainer.
    pub fn kind(&self) -> &str {
        &self.header.kind
    }

    /// The same of a file, whose arrays are not read.
    pub(crate) fn kind_in(path: &Path) -> Result<String> {
        Ok(read_header(path)?.kind)
    }

    /// The steps that had been taken.
    pub fn step(&self) -> u64 {
        self.header.step
    }

    pub(crate) fn new(kind: &str, step: u64) -> Self {
        Self {
            header: Header { version: VERSION, kind: kind.into(), step, values: Map::new() },
            arrays: BTreeMap::new(),
        }
    }

    pub(crate) fn require_kind(&self, kind: &str) -> Result<()> {
        ensure!(self.kind() == kind, "it is a checkpoint of `gradiance {}`, not of `gradiance {kind}`", self.kind());
        Ok(())
    }

    /// JSON keeps an `f32` exactly, but not an `f64`.
    pub(crate) fn put_value(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.header.values.insert(name.into(), serde_json::to_value(value)?);
        Ok(())
    }

    pub(crate) fn value<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value = self.header.values.get(name).with_context(|| format!("it lacks `{name}`"))?;
        T::deserialize(value).with_context(|| format!("`{name}` is malformed"))
    }

    pub(crate) fn put_array<T: Element>(&mut self, name: &str, items: &[T], shape: &[usize]) {
        let (dtype, shape) = layout_of::<T>(shape);
        self.arrays.insert(name.into(), Array { dtype, shape, bytes: bytemuck::cast_slice(items).into() });
    }

    pub(crate) fn put_list<T: Element>(&mut self, name: &str, items: &[T]) {
        self.put_array(name, items, &[items.len()]);
    }

    pub(crate) fn put_tensor<T: Element>(&mut self, name: &str, view: View<'_, T>) -> Result<()> {
        self.put_array(name, &view.to_vec()?, &view.shape());
        Ok(())
    }

    fn stored(&self, name: &str) -> Result<&Array> {
        self.arrays.get(name).with_context(|| format!("it lacks `{name}`"))
    }

    /// The sizes of an array's first axes.
    pub(crate) fn sizes<const N: usize>(&self, name: &str) -> Result<[usize; N]> {
        let shape = &self.stored(name)?.shape;
        shape.first_chunk().copied().with_context(|| format!("`{name}` has the shape {shape:?}, expected more axes"))
    }

    pub(crate) fn array<T: Element>(&self, name: &str, shape: &[usize]) -> Result<Vec<T>> {
        let Array { dtype: found, shape: sizes, bytes } = self.stored(name)?;
        let (dtype, shape) = layout_of::<T>(shape);
        ensure!((*found, sizes) == (dtype, &shape), "`{name}` is {found} {sizes:?}, expected {dtype} {shape:?}");
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }

    pub(crate) fn list<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        self.array(name, &self.sizes::<1>(name)?)
    }

    pub(crate) fn tensor<T: Element>(&self, name: &str, device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
        Ok(device.upload(&self.array::<T>(name, shape)?, shape)?)
    }
}

/// Before the rest, so that another program's large file is refused at once.
fn read_header(path: &Path) -> Result<Header> {
    const NO_HEADER: &str = "it is not a safetensors file, or is cut short";
    let mut file = BufReader::new(File::open(path)?);
    let mut length = [0; 8];
    file.read_exact(&mut length).context(NO_HEADER)?;
    let text = file.take(u64::from_le_bytes(length).min(MAX_HEADER));
    let metadata: Metadata = serde_json::from_reader(text).context(NO_HEADER)?;
    let text = metadata.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    let header: Value = serde_json::from_str(text.context("it is not a checkpoint or a field of gradiance's")?)?;
    let version = &header["version"];
    ensure!(
        *version == VERSION,
        "it has format version {version}, and gradiance {} reads only version {VERSION}: a newer release is needed",
        env!("CARGO_PKG_VERSION")
    );
    Ok(Header::deserialize(header)?)
}
