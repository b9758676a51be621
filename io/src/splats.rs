//! Gaussian splats as the PLY that viewers read.

use std::path::Path;

use gradiance::splats::Gaussians;
use gradiance::{Device, Vec3, Vec4};

use crate::error::{Error, Locate, Parsed, Result, Warning, ensure};
use crate::files::write_atomically;
use crate::ply::Ply;

const MEAN: [&str; 3] = ["x", "y", "z"];
const NORMAL: [&str; 3] = ["nx", "ny", "nz"];
const SCALE: [&str; 3] = ["scale_0", "scale_1", "scale_2"];
const ROTATION: [&str; 4] = ["rot_0", "rot_1", "rot_2", "rot_3"];
const MAX_DEGREE: usize = 4;

/// [`Gaussians`] on the host.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Splats {
    /// The centres.
    pub means: Vec<Vec3>,
    /// The rotations as `(w, x, y, z)`, not normalised.
    pub quats: Vec<Vec4>,
    /// The logarithms of the standard deviations.
    pub scales: Vec<Vec3>,
    /// The logits of the opacities.
    pub opacities: Vec<f32>,
    /// `[N, (degree + 1)², 3]`: the coefficients of the spherical harmonics.
    pub coeffs: Vec<f32>,
    /// The degree of the harmonics, from 0 to 4.
    pub degree: usize,
    /// What was ignored in the file.
    pub warnings: Vec<Warning>,
}

/// The properties of the coefficients in a file's order, each with its place in a row of [`Splats::coeffs`].
fn coefficient_properties(terms: usize) -> Vec<(String, usize)> {
    let constant = (0..3).map(|channel| (format!("f_dc_{channel}"), channel));
    let places = (0..3).flat_map(|channel| (1..terms).map(move |term| 3 * term + channel));
    constant.chain(places.enumerate().map(|(number, place)| (format!("f_rest_{number}"), place))).collect()
}

fn has_shapes(ply: &Ply) -> bool {
    ply.vertex.has_property(SCALE[0]) || ply.vertex.has_property(ROTATION[0])
}

impl Splats {
    /// Reads a PLY file, text or binary, whose properties may come in any order and type.
    ///
    /// # Errors
    /// If the file is malformed or cut short, lacks a property, or has a number of `f_rest` that fits no degree.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).in_file(path)
    }

    /// Whether a PLY file's header is that of splats, and not of mere points.
    ///
    /// # Errors
    /// If the header is malformed.
    pub fn are_in(path: &Path) -> Result<bool> {
        Ok(has_shapes(&Ply::open(path).in_file(path)?))
    }

    fn read(path: &Path) -> Parsed<Self> {
        let mut ply = Ply::open(path)?;
        let names: Vec<String> = ply.vertex.properties.iter().map(|property| property.name.clone()).collect();
        let rest = names.iter().filter(|name| name.starts_with("f_rest_")).count();
        let degree = (0..=MAX_DEGREE).find(|degree| 3 * (degree + 1).pow(2) == rest + 3);
        let degree = degree.ok_or(format!("it has {rest} `f_rest` properties, expected 0, 9, 24, 45 or 72"))?;
        let mean = ply.columns(MEAN)?;
        ensure!(has_shapes(&ply), "it holds points or a mesh, not splats: its vertices have no property `scale_0`");
        let scale = ply.columns(SCALE)?;
        let rotation = ply.columns(ROTATION)?;
        let [opacity] = ply.columns(["opacity"])?;
        let mut coefficients = vec![0; rest + 3];
        for (name, place) in coefficient_properties((degree + 1).pow(2)) {
            coefficients[place] = ply.column(&name)?.0;
        }

        let mut splats = Self { degree, ..Self::default() };
        for row in ply.rows()?.chunks_exact(names.len()) {
            splats.means.push(mean.map(|column| row[column]).into());
            splats.quats.push(rotation.map(|column| row[column]).into());
            splats.scales.push(scale.map(|column| row[column]).into());
            splats.opacities.push(row[opacity]);
            splats.coeffs.extend(coefficients.iter().map(|&column| row[column]));
        }
        let used = [&mean[..], &scale, &rotation, &[opacity], &coefficients].concat();
        let ignored =
            names.iter().enumerate().filter(|(at, name)| !used.contains(at) && !NORMAL.contains(&name.as_str()));
        splats.warnings.extend(Warning::listing(path, "ignored the properties", ignored.map(|(_, name)| name)));
        Ok(splats)
    }

    /// Writes a binary PLY file, [atomically](write_atomically).
    ///
    /// # Errors
    /// If the lists do not agree in length, or the file cannot be written.
    pub fn save(&self, path: &Path) -> Result<()> {
        let terms = self.terms().map_err(|cause| Error::new(path, cause))?;
        let coefficients = coefficient_properties(terms);
        let names = MEAN.into_iter().chain(NORMAL).chain(coefficients.iter().map(|(name, _)| name.as_str()));
        let names = names.chain(["opacity"]).chain(SCALE).chain(ROTATION);
        write_atomically(path, |file| {
            writeln!(file, "ply\nformat binary_little_endian 1.0\nelement vertex {}", self.means.len())?;
            for name in names {
                writeln!(file, "property float {name}")?;
            }
            writeln!(file, "end_header")?;
            let mut row = Vec::new();
            for (index, coeffs) in self.coeffs.chunks_exact(3 * terms).enumerate() {
                row.clear();
                let mut put = |value: f32| row.push(value.to_le_bytes());
                self.means[index].to_array().into_iter().chain([0.0; 3]).for_each(&mut put);
                coefficients.iter().for_each(|&(_, place)| put(coeffs[place]));
                put(self.opacities[index]);
                self.scales[index].to_array().into_iter().chain(self.quats[index].to_array()).for_each(put);
                file.write_all(row.as_flattened())?;
            }
            Ok(())
        })
    }

    /// The coefficients of each channel, if all lists agree.
    fn terms(&self) -> Parsed<usize> {
        ensure!(self.degree <= MAX_DEGREE, "the degree is {}, expected at most {MAX_DEGREE}", self.degree);
        let terms = (self.degree + 1).pow(2);
        let count = self.means.len();
        let found = [self.quats.len(), self.scales.len(), self.opacities.len(), self.coeffs.len()];
        let expected = [count, count, count, 3 * terms * count];
        ensure!(found == expected, "`quats`, `scales`, `opacities` and `coeffs` hold {found:?}, expected {expected:?}");
        Ok(terms)
    }

    /// Copies Gaussians of three channels from their device.
    pub fn download(gaussians: &Gaussians) -> gradiance::Result<Self> {
        let terms = gaussians.coeffs.shape().get(1).copied().unwrap_or(1);
        let degree = terms.isqrt().saturating_sub(1);
        Ok(Self {
            means: gaussians.means.to_vec()?,
            quats: gaussians.quats.to_vec()?,
            scales: gaussians.scales.to_vec()?,
            opacities: gaussians.opacities.to_vec()?,
            coeffs: gaussians.coeffs.view().reshape([gaussians.count(), (degree + 1).pow(2), 3])?.to_vec()?,
            degree,
            warnings: Vec::new(),
        })
    }

    /// Copies them to a device.
    pub fn upload(&self, device: &Device) -> gradiance::Result<Gaussians> {
        let count = self.means.len();
        Ok(Gaussians {
            means: device.upload(&self.means, [count])?,
            quats: device.upload(&self.quats, [count])?,
            scales: device.upload(&self.scales, [count])?,
            opacities: device.upload(&self.opacities, [count])?,
            coeffs: device.upload(&self.coeffs, [count, self.degree.saturating_add(1).saturating_pow(2), 3])?,
        })
    }
}
