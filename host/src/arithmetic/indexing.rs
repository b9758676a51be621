use gradiance_kernels::arithmetic::{self as kernels, Rows};
use gradiance_kernels::buffer::Sink;
use gradiance_kernels::math::Divisor;

use crate::call::{Call, require_shape};
use crate::{Float, Result, Shape, Tensor, View, ViewMut};

/// The shapes on both sides of a list of indices.
struct Shapes {
    table: Shape,
    values: Shape,
}

impl Shapes {
    fn rows<'a, T: Float>(&self, call: &mut Call<'a>, indices: View<'a, i32>) -> Result<Rows> {
        Ok(Rows {
            indices: call.read("indices", indices, &indices.shape())?,
            items: self.values.count() * T::WIDTH,
            table_rows: self.table[0],
            width: Divisor::new(self.table[1..].iter().product::<usize>() * T::WIDTH),
        })
    }

    /// `values` has the shape `self.values`.
    fn gather<'a, T: Float>(
        &self,
        mut call: Call<'a>,
        indices: View<'a, i32>,
        table: (&'static str, View<'a, T>),
        values: Sink,
    ) -> Result<()> {
        let rows = self.rows::<T>(&mut call, indices)?;
        let table = call.read(table.0, table.1, &self.table)?;
        // SAFETY: the buffers have the shapes that `rows` was made from.
        unsafe { call.launch(&kernels::Gather { rows, table, values })? };
        call.finish()
    }

    /// `table` has the shape `self.table`.
    fn scatter<'a, T: Float>(
        &self,
        mut call: Call<'a>,
        indices: View<'a, i32>,
        values: (&'static str, View<'a, T>),
        table: Sink,
    ) -> Result<()> {
        let rows = self.rows::<T>(&mut call, indices)?;
        let values = call.read(values.0, values.1, &self.values)?;
        let table = call.scattered_into(table)?;
        // SAFETY: the buffers have the shapes that `rows` was made from.
        unsafe { call.scatter([table], |[table], _| kernels::ScatterAdd { rows, values, table })? };
        call.finish()
    }
}

operator! {
    /// `values[i] = table[indices[i]]`, of shape `[..list, ..row]`. An index outside `0..N` gives zeros.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) for a table without axes, and the usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (table, indices) = (cpu.upload(&[5.0, 6.0], [2])?, cpu.upload(&[1, -1, 1], [3])?);
    /// let op = Gather::new(GatherInputs { table: table.view(), indices: indices.view() });
    /// assert_eq!(op.forward()?.to_vec()?, [6.0, 0.0, 6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Gather<T> as "gather";
    inputs GatherInputs {
        /// `[N, ..row]`. Gets a gradient, summed over repeated indices.
        table: View<'a, T>,
        /// Rows of the table, in any shape `[..list]`.
        indices: View<'a, i32>,
    }
    output values: T;
    backward GatherGrads<'a, T>, from [values];
}

grads!(GatherGrads<T> for Gather { table: T });

impl<T: Float> Gather<'_, T> {
    fn shapes(&self) -> Result<Shapes> {
        let table = self.inputs.table.shape();
        require_shape(Self::OP, "table", table, !table.is_empty(), "[N, ..]")?;
        Ok(Shapes { table, values: Shape::joined(Self::OP, &self.inputs.indices.shape(), &table[1..])? })
    }

    /// Gathers into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.table.device().produce(self.shapes()?.values, |values| self.forward_into(values))
    }

    /// Gathers into an existing view.
    pub fn forward_into(&self, values: ViewMut<'_, T>) -> Result<()> {
        let shapes = self.shapes()?;
        let mut call = Call::new(Self::OP, self.inputs.table.device());
        let values = Sink::set(call.write("values", values, &shapes.values)?);
        shapes.gather(call, self.inputs.indices, ("table", self.inputs.table), values)
    }

    /// Turns `upstream`, the gradient of the values, into that of the table.
    pub fn backward(&self, upstream: View<'_, T>, grads: GatherGrads<'_, T>) -> Result<()> {
        let shapes = self.shapes()?;
        let mut call = Call::new(Self::OP, self.inputs.table.device());
        let d_table = call.sink("grads.table", grads.table, &shapes.table)?;
        shapes.scatter(call, self.inputs.indices, ("upstream", upstream), d_table)
    }
}

operator! {
    /// `table[n] = Σ values[i]` over `indices[i] = n`, of shape `[N, ..row]`. Indices outside `0..N` are dropped.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless the shape of `values` starts with that of `indices`, and the usual
    /// ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (values, indices) = (cpu.upload(&[1.0, 2.0, 4.0], [3])?, cpu.upload(&[1, -1, 1], [3])?);
    /// let op = ScatterAdd::new(ScatterAddInputs { values: values.view(), indices: indices.view(), rows: 2 });
    /// assert_eq!(op.forward()?.to_vec()?, [0.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct ScatterAdd<T> as "scatter_add";
    inputs ScatterAddInputs {
        /// `[..list, ..row]`. Gets a gradient.
        values: View<'a, T>,
        /// `[..list]`: the row that each value goes to.
        indices: View<'a, i32>,
        /// The number of rows `N`.
        rows: usize,
    }
    output table: T;
    backward ScatterAddGrads<'a, T>, from [table];
}

grads!(ScatterAddGrads<T> for ScatterAdd { values: T });

impl<T: Float> ScatterAdd<'_, T> {
    fn shapes(&self) -> Result<Shapes> {
        let values = self.inputs.values.shape();
        let list = self.inputs.indices.shape();
        require_shape(
            Self::OP,
            "values",
            values,
            values.starts_with(&list),
            format_args!("one that starts with {list:?}, as `indices`"),
        )?;
        Ok(Shapes { table: Shape::joined(Self::OP, &[self.inputs.rows], &values[list.len()..])?, values })
    }

    /// Sums into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.values.device().produce(self.shapes()?.table, |table| self.forward_into(table))
    }

    /// Overwrites an existing view with the sums.
    pub fn forward_into(&self, table: ViewMut<'_, T>) -> Result<()> {
        let shapes = self.shapes()?;
        let mut call = Call::new(Self::OP, self.inputs.values.device());
        let table = Sink::set(call.write("table", table, &shapes.table)?);
        shapes.scatter(call, self.inputs.indices, ("values", self.inputs.values), table)
    }

    /// Turns `upstream`, the gradient of the table, into that of the values.
    pub fn backward(&self, upstream: View<'_, T>, grads: ScatterAddGrads<'_, T>) -> Result<()> {
        let shapes = self.shapes()?;
        let mut call = Call::new(Self::OP, self.inputs.values.device());
        let d_values = call.sink("grads.values", grads.values, &shapes.values)?;
        shapes.gather(call, self.inputs.indices, ("upstream", upstream), d_values)
    }
}
