//! Runs any operator's passes from its description.

use std::any::Any;
use std::sync::{Arc, Mutex};

use gradiance::operator::{Arguments, ElementType, Kind, Operator, Parameter, Place, Role, Schema, Value};
use gradiance::{Device, Result, find_operator};

use super::run::Run;

type Plan = Arc<dyn Any + Send + Sync>;

/// What has been built for a call, by the name of the parameter that takes it.
pub type Plans = Vec<(&'static str, Plan)>;

fn element_of(kind: Kind) -> Option<ElementType> {
    if let Kind::Tensor(element) | Kind::Tensors(element) | Kind::Levels(element) = kind { Some(element) } else { None }
}

fn build(builder: &Arguments<'_>) -> Result<Plan> {
    Ok(builder.forward()?.prepared.remove(0).1.into())
}

/// For a plan that takes longer to build than to use, and is built from numbers alone.
fn build_once(device: &Device, builder: &Arguments<'_>) -> Result<Plan> {
    static BUILT: Mutex<Vec<((Device, String), Plan)>> = Mutex::new(Vec::new());
    let key = (device.clone(), format!("{builder:?}"));
    if let Some((_, plan)) = BUILT.lock().unwrap().iter().find(|(known, _)| *known == key) {
        return Ok(plan.clone());
    }
    build(builder).inspect(|plan| BUILT.lock().unwrap().push((key, plan.clone())))
}

impl Run<'_> {
    fn schema(&self) -> &'static Schema {
        &self.operator.described.schema
    }

    fn recorded_name(&self, ours: &'static str) -> &'static str {
        self.operator.names.iter().find(|(name, _)| *name == ours).map_or(ours, |(_, recorded)| recorded)
    }

    /// The tensors of a list are numbered, and supplied levels from 1.
    fn tensor_name(&self, Place { name, index }: Place, kind: Kind) -> String {
        match kind {
            Kind::Tensors(_) => format!("{}{index}", self.recorded_name(name)),
            Kind::Levels(_) => format!("mip{}", index + 1),
            _ => self.recorded_name(name).into(),
        }
    }

    /// The problem's tensors for a parameter.
    fn given(&self, parameter: &Parameter) -> Vec<(Place, String)> {
        let most = if matches!(parameter.kind, Kind::Tensor(_)) { 1 } else { usize::MAX };
        let places = (0..most).map(|index| Place { name: parameter.name, index });
        places
            .map(|place| (place, self.tensor_name(place, parameter.kind)))
            .take_while(|(_, name)| self.has_input(name))
            .collect()
    }

    fn value(&self, parameter: &Parameter) -> Result<Option<Value<'_>>> {
        let name = self.recorded_name(parameter.name);
        let tensors = |element| {
            self.given(parameter).iter().map(|(_, name)| self.any_input(name, element)).collect::<Result<Vec<_>>>()
        };
        Ok(match parameter.kind {
            Kind::Tensor(element) => tensors(element)?.pop().map(Value::Tensor),
            Kind::Tensors(element) => Some(Value::Tensors(tensors(element)?)),
            Kind::Levels(element) => {
                let last = usize::try_from(self.param::<i64>("max_level")).unwrap_or(usize::MAX);
                Some(
                    Some(tensors(element)?).filter(|supplied| !supplied.is_empty()).map_or(last.into(), Value::Tensors),
                )
            }
            Kind::Bool => self.optional_param(name).map(Value::Bool),
            Kind::Integer => self.optional_param(name).map(Value::Integer),
            Kind::Number => self.optional_param(name).map(Value::Number),
            Kind::Sizes(_) => self.optional_param(name).map(Value::Sizes),
            Kind::Numbers(6) => {
                Some(Value::Numbers(["box_min", "box_max"].map(|corner| self.param::<Vec<f64>>(corner)).concat()))
            }
            Kind::Numbers(_) => self.optional_param(name).map(Value::Numbers),
            Kind::Choice(_) => {
                self.optional_param(name).map(|choice: String| Value::Choice(choice.replace('-', "_").into()))
            }
            _ => None,
        })
    }

    /// The problem as a call, without its plans.
    pub fn arguments(&self) -> Result<Arguments<'_>> {
        let mut arguments = Arguments::new(self.operator.described, self.device);
        for parameter in self.schema().parameters() {
            self.value(parameter)?.into_iter().try_for_each(|value| arguments.set(parameter.name, value))?;
        }
        Ok(arguments)
    }

    /// Hands `finish` the call of a plan's builder. It shares tensors with `arguments`, or the problem implies them.
    pub fn with_builder<R>(
        &self,
        builder: &'static Operator,
        arguments: &Arguments<'_>,
        finish: impl FnOnce(&Arguments<'_>) -> Result<R>,
    ) -> Result<R> {
        let implied = (self.operator.implied)(self.problem).inputs;
        let upload = |(name, array): (String, super::Array)| {
            Ok((
                name,
                self.device
                    .upload(&array.values.iter().map(|&index| index as i32).collect::<Vec<_>>(), &array.shape)?,
            ))
        };
        let implied = implied.into_iter().map(upload).collect::<Result<Vec<_>>>()?;
        let mut call = Arguments::new(builder, self.device);
        for parameter in builder.schema.parameters() {
            let value = if element_of(parameter.kind).is_some() {
                arguments.get(parameter.name).cloned()
            } else {
                self.value(parameter)?
            };
            value.into_iter().try_for_each(|value| call.set(parameter.name, value))?;
        }
        implied.iter().try_for_each(|(name, tensor)| call.set(name, tensor.view()))?;
        finish(&call)
    }

    pub fn plans(&self, arguments: &Arguments<'_>) -> Result<Plans> {
        let mut plans = Plans::new();
        for parameter in self.schema().parameters() {
            let is_used = parameter.role == Role::Required || parameter.role == Role::Optional && !self.uses_targets();
            let plan = match (parameter.kind, arguments.get(parameter.name)) {
                (Kind::Prepared(builder), _) if is_used => {
                    self.with_builder(find_operator(builder)?, arguments, |call| {
                        if self.operator.is_costly { build_once(self.device, call) } else { build(call) }
                    })?
                }
                (Kind::Levels(_), Some(last))
                    if self.optional_param("prebuilt") == Some(true) && last.tensors().is_empty() =>
                {
                    let mips =
                        Arguments::new(find_operator("texture_mips")?, self.device).with("max_level", last.clone())?;
                    build(&mips.with("texture", arguments.get("texture").unwrap().clone())?)?
                }
                _ => continue,
            };
            plans.push((parameter.name, plan));
        }
        Ok(plans)
    }

    pub fn all_passes(&self) -> Result<()> {
        let schema = self.schema();
        let mut arguments = self.arguments()?;
        let plans = self.plans(&arguments)?;
        plans.iter().try_for_each(|(name, plan)| arguments.set(name, Value::Prepared(&**plan)))?;
        if schema.works_in_place {
            let target = |name, kind| {
                Ok((Place::from(name), self.in_place(self.recorded_name(name), element_of(kind).unwrap())?))
            };
            return arguments
                .apply(schema.outputs.iter().map(|output| target(output.name, output.kind)).collect::<Result<_>>()?);
        }

        let outputs = if self.uses_targets() { arguments.forward()? } else { arguments.forward_saving()? };
        let mut named = Vec::new();
        for (place, tensor) in &outputs.tensors {
            let kind = schema.outputs.iter().find(|output| output.name == place.name).unwrap().kind;
            let renamed = self.operator.output_names.iter().find(|(ours, _)| *ours == place.name);
            let name = renamed.map_or_else(|| self.tensor_name(*place, kind), |&(_, recorded)| recorded.into());
            let element = element_of(kind).unwrap();
            self.any_output(&name, tensor.view(), element)?;
            named.push((*place, name, element));
        }
        if !self.uses_targets() {
            outputs.tensors.iter().try_for_each(|(place, tensor)| arguments.offer_saved(place.name, tensor.view()))?;
            outputs
                .prepared
                .iter()
                .try_for_each(|(name, state)| arguments.offer_saved(name, Value::Prepared(&**state)))?;
        } else if self.operator.described.has_forward_into() {
            let wanted = named.iter().filter(|(_, name, _)| named.len() == 1 || self.wants_target(name));
            let targets = wanted.map(|(place, name, element)| Ok((*place, self.target(name, *element)?)));
            arguments.forward_into(targets.collect::<Result<_>>()?)?;
        }
        if schema.grads.is_empty() {
            return Ok(());
        }

        named.retain(|(place, name, _)| {
            schema.upstream.contains(&place.name) && (schema.upstream.len() == 1 || self.has_upstream(name))
        });
        let upstream = named.iter().map(|(place, name, element)| Ok((*place, self.any_upstream(name, *element)?)));
        let mut grads = Vec::new();
        for parameter in schema.parameters().filter(|parameter| schema.grads.contains(&parameter.name)) {
            for (place, name) in self.given(parameter).into_iter().filter(|(_, name)| self.wants_grad(name)) {
                grads.push((place, self.grad(&name, element_of(parameter.kind).unwrap())?));
            }
        }
        arguments.backward(upstream.collect::<Result<_>>()?, grads)
    }
}
