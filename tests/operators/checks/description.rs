//! What the untyped form adds to the passes: shapes without data, and memory from the caller. With those two, a sweep
//! also shows that no limit is noticed only after a vast copy.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gradiance::operator::{Allocation, Allocator, AnyView, Arguments, Kind, Role, ScalarType, Value};
use gradiance::{Device, Error, Result, find_operator};

use super::problems;
use crate::support::{Array, Operator, Scale, Settings, devices};

/// Hands out vectors up to a size, and counts those that live.
#[derive(Default)]
struct Vectors {
    live: Arc<AtomicUsize>,
}

struct Owner(Vec<u128>, Arc<AtomicUsize>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.1.fetch_sub(1, Relaxed);
    }
}

const MAX_BYTES: usize = 16 << 20;

// SAFETY: each vector is new, initialised, aligned to 16 bytes, and lives as long as its owner.
unsafe impl Allocator for Vectors {
    fn allocate(&self, bytes: usize, _: Option<ScalarType>) -> Option<Allocation> {
        let mut memory = (bytes <= MAX_BYTES).then(|| vec![u128::MAX; bytes.div_ceil(16)])?;
        self.live.fetch_add(1, Relaxed);
        Some(Allocation::new(memory.as_mut_ptr().cast(), Box::new(Owner(memory, self.live.clone()))))
    }
}

pub fn shapes_and_allocators_match_the_forward_pass(operator: &Operator) {
    let settings = Settings::default();
    for (_, problem) in problems(operator, Scale::Small, 3) {
        let vectors = Arc::new(Vectors::default());
        let device = Device::cpu().with_allocator(vectors.clone());
        // A plan that is shared between runs would outlive this one.
        let operator = Operator { is_costly: false, ..*operator };
        let got = operator.evaluate(&device, &problem);
        for (name, want) in operator.evaluate(&devices()[0], &problem) {
            assert_eq!(got[&name].compare(&want, operator.tolerance), Ok(()), "{name}");
        }
        assert_eq!((vectors.live.load(Relaxed), device.reserved_bytes()), (0, Ok(0)));

        let run = operator.start(&device, &problem, &settings);
        let mut arguments = run.arguments().unwrap();
        let plans = run.plans(&arguments).unwrap();
        plans.iter().for_each(|(name, plan)| arguments.set(name, Value::Prepared(&**plan)).unwrap());
        if arguments.schema().works_in_place {
            continue;
        }
        let outputs = arguments.forward().unwrap().tensors;
        match arguments.shapes() {
            Ok(shapes) => assert_eq!(
                shapes,
                Vec::from_iter(outputs.iter().map(|(place, tensor)| (*place, tensor.view().shape())))
            ),
            Err(error) => {
                assert!(!operator.described.has_forward_into() && error.to_string().contains("download"), "{error}")
            }
        }
        for (place, tensor) in outputs {
            let count = Array::download_any(tensor.view(), &Vec::from_iter(0..tensor.view().shape().len()))
                .unwrap()
                .values
                .len();
            let owner = tensor.into_owner().and_then(|owner| owner.downcast::<Owner>().ok());
            assert!(owner.map_or(0, |owner| size_of_val(&owner.0[..])) >= count, "{place:?} is not the allocator's");
        }
    }
}

/// Two sizes, each with the one that replaces it. One may pass a limit while the other only makes a copy vast.
type Inflation = [[usize; 2]; 2];

fn inflated_size(size: usize, sizes: Inflation) -> usize {
    sizes.iter().find(|[small, _]| *small == size).map_or(size, |&[_, vast]| vast)
}

/// A view that repeats one element.
fn inflated<'a>(device: &'a Device, view: &AnyView<'_>, kind: Kind, sizes: Inflation) -> Result<AnyView<'a>> {
    static ZEROS: [u32; 16] = [0; 16];
    let (Kind::Tensor(element) | Kind::Tensors(element) | Kind::Levels(element)) = kind else { unreachable!() };
    let mut shape = view.shape();
    let rank = shape.len() - element.axes.len();
    shape[..rank].iter_mut().for_each(|size| *size = inflated_size(*size, sizes));
    let stride = |axis: usize| if axis < rank { 0 } else { shape[axis + 1..].iter().product() };
    let strides: Vec<_> = (0..shape.len()).map(stride).collect();
    // SAFETY: the one element lies in static memory, and the device is a CPU or reads nothing.
    unsafe { AnyView::from_raw_parts(device, ZEROS.as_ptr().cast(), &shape, &strides, view.scalar_type()) }
}

/// One pass of `call`, with some of its sizes made vast.
fn inflated_pass(device: &Device, call: &Arguments<'_>, sizes: Inflation, is_backward: bool) -> Result<()> {
    let schema = call.schema();
    let mut vast = call.clone();
    for parameter in schema.parameters() {
        let inflate = |view| inflated(device, view, parameter.kind, sizes);
        match call.get(parameter.name) {
            Some(Value::Tensor(view)) => vast.set(parameter.name, inflate(view)?)?,
            Some(Value::Tensors(views)) => {
                vast.set(parameter.name, Value::Tensors(views.iter().map(inflate).collect::<Result<_>>()?))?
            }
            Some(&Value::Integer(size @ 0..=999)) => vast.set(parameter.name, inflated_size(size as usize, sizes))?,
            Some(Value::Device(_)) => vast.set(parameter.name, device)?,
            _ => {}
        }
    }
    if !is_backward {
        return vast.forward().map(drop);
    }
    let mut upstream = Vec::new();
    for (place, tensor) in call.forward()?.tensors.iter().filter(|(place, _)| schema.upstream.contains(&place.name)) {
        let kind = schema.outputs.iter().find(|output| output.name == place.name).unwrap().kind;
        upstream.push((*place, inflated(device, &tensor.view(), kind, sizes)?));
    }
    vast.backward(upstream, Vec::new())
}

/// The number of limits met. The meta device has no memory to run out of, so it shows which limit a call passes.
fn assert_limits_come_first(call: &Arguments<'_>) -> usize {
    let stingy = Device::cpu().with_allocator(Arc::new(Vectors::default()));
    let values = || call.schema().parameters().filter_map(|parameter| call.get(parameter.name));
    let mut sizes: Vec<usize> = values().flat_map(Value::tensors).flat_map(AnyView::shape).collect();
    sizes.extend(
        values().filter_map(|value| if let &Value::Integer(size) = value { usize::try_from(size).ok() } else { None }),
    );
    sizes.sort();
    sizes.dedup();
    let mut met = 0;
    let firsts = sizes.iter().flat_map(|&small| [1 << 18, 1 << 25, 1 << 30, 1 << 33].map(|vast| [small, vast]));
    for sizes in firsts.flat_map(|first| sizes.iter().map(move |&small| [first, [small, 1 << 22]])) {
        for is_backward in [false, true] {
            if let refused @ Err(Error::Limit { .. }) = inflated_pass(&Device::meta(), call, sizes, is_backward) {
                let is_of_schedule = |what: &str| what.contains("thread blocks") || what.contains("chunks of work");
                if !matches!(&refused, Err(Error::Limit { what, .. }) if is_of_schedule(what)) {
                    assert_eq!(
                        inflated_pass(&stingy, call, sizes, is_backward),
                        refused,
                        "{sizes:?}, backward: {is_backward}"
                    );
                    met += 1;
                }
            }
        }
    }
    met
}

pub fn limits_come_before_copies(operator: &Operator) {
    let settings = Settings { awkward: Some(0), ..Settings::default() };
    let mut met = 0;
    for (_, problem) in problems(operator, Scale::Small, 4) {
        let run = operator.start(&devices()[0], &problem, &settings);
        let mut arguments = run.arguments().unwrap();
        let plans = run.plans(&arguments).unwrap();
        plans.iter().for_each(|(name, plan)| arguments.set(name, Value::Prepared(&**plan)).unwrap());
        met += assert_limits_come_first(&arguments);
        for parameter in arguments.schema().parameters().filter(|parameter| parameter.role == Role::Optional) {
            let Kind::Prepared(builder) = parameter.kind else { continue };
            run.with_builder(find_operator(builder).unwrap(), &arguments, |call| Ok(assert_limits_come_first(call)))
                .unwrap();
        }
    }
    let has_limits =
        ["rasterize", "antialias", "antialias_edges", "interpolate", "rasterize_points", "render_rays", "texture"];
    assert!(met > 0 || !has_limits.contains(&operator.name), "the sweep met no limit");
}
