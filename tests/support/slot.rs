//! An array on a device, laid out as awkwardly as asked, with guard values in every gap.

use std::ffi::c_void;

use fastrand::Rng;
use gradiance::operator::{AnyView, ScalarType};
use gradiance::{Device, Result, Storage, Tensor};

use super::array::{Array, Kind};

/// Exact in every storage.
const GUARD: f64 = 77.0;

enum Memory {
    Float(Tensor<f32>),
    Index(Tensor<i32>),
    Mask(Tensor<u8>),
}

pub struct Slot {
    memory: Memory,
    pub storage: Storage,
    /// What it held at first.
    pub initial: Array,
    /// Where each scalar lies.
    places: Vec<usize>,
    offset: usize,
    pub strides: Vec<usize>,
}

impl Slot {
    /// The first `rank` axes are the view's; the others belong to its elements.
    pub fn new(device: &Device, array: Array, rank: usize, storage: Storage, mut awkward: Option<Rng>) -> Result<Self> {
        let (mut order, mut padding, mut offset): (Vec<usize>, _, _) = ((0..rank).collect(), vec![0; rank], 0);
        if let Some(rng) = &mut awkward {
            offset = rng.usize(0..5);
            if rng.bool() {
                padding.fill_with(|| rng.usize(0..2));
            }
            if rng.f32() < 0.3 {
                rng.shuffle(&mut order);
            }
        }
        let mut strides = vec![0; array.shape.len()];
        let mut span = 1;
        for axis in order.into_iter().chain(rank..array.shape.len()).rev() {
            strides[axis] = span;
            span *= array.shape[axis] + padding.get(axis).unwrap_or(&0);
        }
        let spread = |places: Vec<usize>, (&size, &stride): (&usize, &usize)| {
            places.into_iter().flat_map(|place| (0..size).map(move |index| place + index * stride)).collect()
        };
        let places = array.shape.iter().zip(&strides).fold(vec![offset], spread);

        let mut flat = vec![GUARD; offset + span + if awkward.is_some() { 4 } else { 0 }];
        places.iter().zip(&array.values).for_each(|(&place, &value)| flat[place] = value);
        macro_rules! upload {
            ($type:ty) => {
                device.upload(&flat.iter().map(|&value| value as $type).collect::<Vec<_>>(), [flat.len()])?
            };
        }
        let memory = match array.kind {
            Kind::Float if storage == Storage::F32 => Memory::Float(upload!(f32)),
            Kind::Float => Memory::Float(upload!(f32).view().to_storage(storage)?),
            Kind::Index => Memory::Index(upload!(i32)),
            Kind::Mask => Memory::Mask(upload!(u8)),
        };
        Ok(Self { memory, storage, initial: array, places, offset, strides })
    }

    pub fn scalar_type(&self) -> ScalarType {
        match &self.memory {
            Memory::Float(tensor) => AnyView::from(tensor.view()).scalar_type(),
            Memory::Index(_) => ScalarType::I32,
            Memory::Mask(_) => ScalarType::U8,
        }
    }

    pub fn start(&mut self) -> Result<*mut c_void> {
        Ok(match &mut self.memory {
            Memory::Float(tensor) => tensor.view_mut().slice(0, self.offset..)?.as_mut_ptr(),
            Memory::Index(tensor) => tensor.view_mut().slice(0, self.offset..)?.as_mut_ptr(),
            Memory::Mask(tensor) => tensor.view_mut().slice(0, self.offset..)?.as_mut_ptr(),
        })
    }

    /// What it holds now. Panics if a gap was written.
    pub fn contents(&self, name: &str) -> Result<Array> {
        let mut flat = match &self.memory {
            Memory::Float(tensor) => Array::download(tensor.view())?,
            Memory::Index(tensor) => Array::download(tensor.view())?,
            Memory::Mask(tensor) => Array::download(tensor.view())?,
        };
        let values = self.places.iter().map(|&place| std::mem::replace(&mut flat.values[place], GUARD)).collect();
        assert!(flat.values.iter().all(|&value| value == GUARD), "memory around {name} was written");
        Ok(Array { values, shape: self.initial.shape.clone(), kind: flat.kind })
    }
}
