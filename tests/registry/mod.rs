//! How to draw inputs for every operator, and how its recorded cases differ from its description.

/// Lists a family's operators, and gives each the standard tests.
macro_rules! operators {
    ($($name:ident = $operator:expr;)*) => {
        $(
            #[allow(non_upper_case_globals, reason = "its tests take their name from it")]
            pub static $name: $crate::support::Operator = $operator;
        )*
        pub static ALL: &[&$crate::support::Operator] = &[$(&$name),*];
        check_operators!($($name),*);
    };
}

macro_rules! families {
    ($($family:ident,)*) => {
        #[allow(dead_code, reason = "only the recorded cases look operators up by name")]
        pub fn all() -> impl Iterator<Item = &'static crate::support::Operator> {
            [$($family::ALL),*].into_iter().flatten().copied()
        }
    };
}

pub mod arithmetic;
pub mod cubemap;
pub mod encoding;
pub mod fields;
pub mod mesh;
pub mod neighbors;
pub mod networks;
pub mod optim;
pub mod points;
pub mod raster;
pub mod sampling;
pub mod shading;
pub mod splats;
pub mod ssim;
pub mod surfaces;
pub mod volume;

#[rustfmt::skip]
families![
    arithmetic,
    cubemap,
    encoding,
    fields,
    mesh,
    neighbors,
    networks,
    optim,
    raster,
    points,
    sampling,
    shading,
    splats,
    ssim,
    surfaces,
    volume,
];
