//! A run's state in one safetensors file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use gradiance::{Device, Element, HostElement, Tensor};
use gradiance_io::write_atomically;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION_KEY: &str = "gradiance_checkpoint";
/// Raised whenever an older file would be misread.
const VERSION: &str = "1";

/// Named arrays, kept to the bit, and named values, kept as JSON.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    arrays: BTreeMap<String, Vec<u8>>,
    values: BTreeMap<String, String>,
}

impl Checkpoint {
    /// Keeps a small value.
    pub fn put_value(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.values.insert(name.into(), serde_json::to_string(value)?);
        Ok(())
    }

    /// What [`put_value`](Self::put_value) kept.
    pub fn value<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text = self.values.get(name).with_context(|| format!("it lacks `{name}`"))?;
        serde_json::from_str(text).with_context(|| format!("`{name}` is malformed"))
    }

    /// Keeps an array.
    pub fn put_array<T: Pod>(&mut self, name: &str, items: &[T]) {
        self.arrays.insert(name.into(), bytemuck::cast_slice(items).to_vec());
    }

    /// What [`put_array`](Self::put_array) kept, which must be `count` items.
    pub fn array<T: Pod>(&self, name: &str, count: usize) -> Result<Vec<T>> {
        let bytes = self.arrays.get(name).with_context(|| format!("it lacks `{name}`"))?;
        let is_whole = Some(bytes.len()) == count.checked_mul(size_of::<T>());
        ensure!(is_whole, "`{name}` has {} bytes, expected {count} items of {}", bytes.len(), size_of::<T>());
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }

    /// Downloads a tensor, and keeps it.
    pub fn put_tensor<T: Element + Pod>(&mut self, name: &str, tensor: &Tensor<T>) -> Result<()> {
        self.put_array(name, &tensor.to_vec()?);
        Ok(())
    }

    /// Uploads what [`put_tensor`](Self::put_tensor) kept, which must have this shape.
    pub fn tensor<T: HostElement + Pod>(
        &self,
        name: &str,
        device: &Device,
        shape: &[usize],
    ) -> Result<Tensor<T::Element>> {
        let count = shape.iter().fold(1, |count: usize, &side| count.saturating_mul(side));
        Ok(device.upload(&self.array::<T>(name, count)?, shape)?)
    }

    /// Replaces a file only when the new one is whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut arrays = Vec::new();
        for (name, bytes) in &self.arrays {
            arrays.push((name, TensorView::new(Dtype::U8, vec![bytes.len()], bytes)?));
        }
        let values = self.values.clone().into_iter().chain([(VERSION_KEY.into(), VERSION.into())]);
        let bytes = safetensors::serialize(arrays, Some(values.collect()))?;
        Ok(write_atomically(path, |file| file.write_all(&bytes))?)
    }

    /// Reads what [`save`](Self::save) wrote.
    ///
    /// # Errors
    /// If the file is missing, cut short or of another version.
    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let bytes = std::fs::read(path)?;
            let values = SafeTensors::read_metadata(&bytes)?.1.metadata().clone().unwrap_or_default();
            let version = values.get(VERSION_KEY).context("it is not a checkpoint")?;
            ensure!(version == VERSION, "it has version {version}, and this program reads {VERSION}");
            let tensors = SafeTensors::deserialize(&bytes)?;
            let arrays = tensors.iter().map(|(name, tensor)| (name.into(), tensor.data().to_vec())).collect();
            Ok(Self { arrays, values: values.into_iter().collect() })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
