//! The checks that every operator gets, and each family's own.

macro_rules! check_operators {
    ($($operator:ident),*) => {$(
        mod $operator {
            check_operators!(@each $operator:
                gradients_match_finite_differences,
                devices_and_layouts_agree,
                sizes_around_every_boundary_agree,
                broadcast_views_agree,
                narrow_floats_are_storage_only,
                limits_come_before_copies,
                shapes_and_allocators_match_the_forward_pass,
                empty_inputs_succeed,
                bad_tensors_are_refused,
                wild_values_are_survived,
                one_bad_element_spoils_only_what_depends_on_it,
                deterministic_mode_repeats
            );
        }
    )*};
    (@each $operator:ident: $($check:ident),*) => {$(
        #[test]
        fn $check() {
            crate::checks::$check(&super::$operator);
        }
    )*};
}

mod checks;
#[path = "../registry/mod.rs"]
mod registry;
#[path = "../support/mod.rs"]
mod support;

mod antialias;
mod arithmetic;
mod camera;
mod channels;
mod contention;
mod cubemap;
#[cfg(feature = "gpu-tests")]
mod cuda;
mod densify;
mod descriptions;
mod devices;
mod edges;
mod encoding;
mod fields;
mod fill;
mod mesh;
mod neighbors;
mod networks;
mod not_finite;
mod optim;
mod points;
mod rasterize;
mod recording;
mod sampling;
mod shading;
mod splats;
mod split_sum;
mod ssim;
mod surfaces;
mod tensors;
mod textured;
mod transforms;
mod volume;
mod wild;
