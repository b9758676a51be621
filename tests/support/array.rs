use gradiance::operator::{AnyView, ScalarType};
use gradiance::{Element, Result, View};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Float,
    Index,
    Mask,
}

/// A dense host array of scalars. An `f64` holds each kind exactly.
#[derive(Clone, Debug)]
pub struct Array {
    pub kind: Kind,
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

/// The scalars of tensors, as an [`Array`] holds them.
pub trait Number: gradiance::Scalar + Into<f64> {
    const ARRAY_KIND: Kind;
}

impl Number for f32 {
    const ARRAY_KIND: Kind = Kind::Float;
}

impl Number for i32 {
    const ARRAY_KIND: Kind = Kind::Index;
}

impl Number for u8 {
    const ARRAY_KIND: Kind = Kind::Mask;
}

impl Array {
    pub fn new<S: Number>(shape: &[usize], values: impl IntoIterator<Item = S>) -> Self {
        let values: Vec<f64> = values.into_iter().map(Into::into).collect();
        assert_eq!(values.len(), shape.iter().product::<usize>(), "values for {shape:?}");
        Self { kind: S::ARRAY_KIND, shape: shape.to_vec(), values }
    }

    pub fn from_fn<S: Number>(shape: &[usize], value: impl FnMut(usize) -> S) -> Self {
        Self::new(shape, (0..shape.iter().product()).map(value))
    }

    pub fn download<T: Element<Scalar: Number>>(view: View<'_, T>) -> Result<Self> {
        let scalars = view.scalars()?;
        Ok(Self::new(&scalars.shape(), scalars.to_vec()?))
    }

    /// The scalars of a view, with its axes in this order.
    pub fn download_any(view: AnyView<'_>, axes: &[usize]) -> Result<Self> {
        match view.scalar_type() {
            ScalarType::I32 => Self::download(view.typed::<i32>()?.permute(axes)?),
            ScalarType::U8 => Self::download(view.typed::<u8>()?.permute(axes)?),
            _ => Self::download(view.typed::<f32>()?.permute(axes)?),
        }
    }

    pub fn is_float(&self) -> bool {
        self.kind == Kind::Float
    }

    /// The recorded matrices list rows; ours list columns.
    pub fn transpose_matrices(&mut self) {
        self.values = (0..self.values.len()).map(|at| self.values[at / 16 * 16 + at % 4 * 4 + at / 4 % 4]).collect();
    }

    pub fn is_mask(&self) -> bool {
        self.kind == Kind::Mask
    }

    pub fn map(&self, change: impl FnMut(f64) -> f64) -> Self {
        Self { values: self.values.iter().copied().map(change).collect(), shape: self.shape.clone(), ..*self }
    }

    /// The first slice along `axis`, `count` times over.
    pub fn first_repeated(&self, axis: usize, count: usize) -> Self {
        let inner = self.shape[axis + 1..].iter().product::<usize>();
        let mut shape = self.shape.clone();
        let size = std::mem::replace(&mut shape[axis], count);
        let values = self.values.chunks(size * inner).flat_map(|block| block[..inner].repeat(count)).collect();
        Self { values, shape, kind: self.kind }
    }

    /// Floats must have `‖self − want‖₂ ≤ rel_l2 ‖want‖₂ + 1e-7 √n`. All else, and what is not finite, must be equal.
    pub fn compare(&self, want: &Self, rel_l2: f64) -> Result<(), String> {
        if (self.kind, &self.shape) != (want.kind, &want.shape) {
            return Err(format!("got {:?} {:?}, want {:?} {:?}", self.kind, self.shape, want.kind, want.shape));
        }
        let mut error = 0.0;
        let mut norm = 0.0;
        let mut worst = (0.0, 0);
        for (index, (&got, &want)) in self.values.iter().zip(&want.values).enumerate() {
            if self.kind == Kind::Float && got.is_finite() && want.is_finite() {
                let square = (got - want).powi(2);
                (error, norm) = (error + square, norm + want * want);
                worst = if square > worst.0 { (square, index) } else { worst };
            } else if got != want && !(got.is_nan() && want.is_nan()) {
                return Err(format!("element {index} of {:?} is {got}, want {want}", self.shape));
            }
        }
        if error.sqrt() <= rel_l2 * norm.sqrt() + 1e-7 * (self.values.len() as f64).sqrt() {
            return Ok(());
        }
        let relative = (error / norm).sqrt();
        let index = worst.1;
        let got = self.values[index] as f32;
        let want = want.values[index] as f32;
        Err(format!(
            "relative error {relative:.2e} > {rel_l2:e}; element {index} of {:?} is {got:e}, want {want:e}",
            self.shape
        ))
    }

    pub fn has_same_bits(&self, other: &Self) -> bool {
        self.values.iter().map(|value| value.to_bits()).eq(other.values.iter().map(|value| value.to_bits()))
    }
}
