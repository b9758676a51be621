//! The binary form: a count, and then records, little-endian and unpadded.

use super::records::{CameraRecord, ImageRecord, Model, PointRecord, point};
use crate::error::{Locate, Parsed, ensure};

const CUT_SHORT: &str = "the file ends too soon";

/// What is left of a file.
struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    fn take<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*first)
    }

    fn u32(&mut self) -> Parsed<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Parsed<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn f64(&mut self) -> Parsed<f64> {
        self.take().map(f64::from_le_bytes)
    }

    fn floats<const N: usize>(&mut self) -> Parsed<[f64; N]> {
        let mut values = [0.0; N];
        for value in &mut values {
            *value = self.f64()?;
        }
        Ok(values)
    }

    fn name(&mut self) -> Parsed<String> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or(CUT_SHORT)?;
        let name = String::from_utf8_lossy(&self.0[..length]).into();
        self.0 = &self.0[length + 1..];
        Ok(name)
    }

    /// Passes a count, and that many items of `size` bytes.
    fn skip_list(&mut self, size: usize) -> Parsed<()> {
        let length = usize::try_from(self.u64()?).ok().and_then(|count| count.checked_mul(size));
        self.0 = length.and_then(|length| self.0.get(length..)).ok_or(CUT_SHORT)?;
        Ok(())
    }
}

/// The list grows with what is read, and not by the count.
fn records<T>(file: &[u8], record: impl Fn(&mut Bytes<'_>) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut bytes = Bytes(file);
    let count = bytes.u64()?;
    let mut records = Vec::new();
    for index in 0..count {
        let start = file.len() - bytes.0.len();
        records.push(record(&mut bytes).at(format_args!("record {} of {count}, at byte {start}", index + 1))?);
    }
    ensure!(bytes.0.is_empty(), "{} bytes follow the last of its {count} records", bytes.0.len());
    Ok(records)
}

pub(super) fn cameras(file: &[u8]) -> Parsed<Vec<CameraRecord>> {
    records(file, |bytes| {
        let id = bytes.u32()?;
        let model = Model::numbered(bytes.u32()?)?;
        let size = [bytes.u64()?, bytes.u64()?];
        let parameters = (0..model.parameters()).map(|_| bytes.f64()).collect::<Parsed<_>>()?;
        Ok(CameraRecord { id, model, size, parameters })
    })
}

pub(super) fn images(file: &[u8]) -> Parsed<Vec<ImageRecord>> {
    records(file, |bytes| {
        let _id = bytes.u32()?;
        let image = ImageRecord { pose: bytes.floats()?, camera: bytes.u32()?, name: bytes.name()? };
        bytes.skip_list(24)?;
        Ok(image)
    })
}

pub(super) fn points(file: &[u8]) -> Parsed<Vec<PointRecord>> {
    records(file, |bytes| {
        let _id = bytes.u64()?;
        let point = point(bytes.floats()?, bytes.take()?);
        let _error = bytes.f64()?;
        bytes.skip_list(8)?;
        Ok(point)
    })
}
