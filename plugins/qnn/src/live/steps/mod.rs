//! What to change in a model so that the NPU takes a node, from the provider's reason and the node's own form.
//!
//! The provider names only the first thing that it minds, so a step also mends what the node shows that it would mind
//! next. `tests/live/steps.txt` takes each step on the real compiler.

mod attributes;
mod constants;
mod identities;
mod inference;
mod ranks;
mod subject;
mod types;

use wmk_onnx::Model;
use wmk_plugin_api::{DeviceLimits, Fallback, FallbackCause};

use self::subject::{Nodes, Subject};

/// Gives each fallback its `step` and `refused_type`, where it has any.
pub fn add(fallbacks: &mut [Fallback], model: &Model, limits: &DeviceLimits) {
    let nodes = Nodes::new(&model.graph);
    for fallback in fallbacks.iter_mut().filter(|fallback| fallback.cause != FallbackCause::Boundary) {
        let subject = Subject::new(fallback, &nodes);
        let mut steps: Vec<String> = attributes::steps(&subject).map(str::to_owned).collect();
        let identity = identities::step(&subject);
        let is_replaced = identity.is_some();
        steps.extend(identity.map(str::to_owned));
        if constants::is_the_reason(&subject) || !steps.is_empty() {
            steps.splice(0..0, constants::step(&subject));
        }
        let may_be_its_type = subject.is_rejected_by_validator() || !steps.is_empty() && !is_replaced;
        let retyping = types::retyping(&subject, limits).filter(|_| may_be_its_type);
        let refused_type = retyping.as_ref().map(|retyping| retyping.refused);
        steps.extend(retyping.map(|retyping| retyping.step));
        if steps.is_empty() && subject.is_rejected_by_validator() {
            steps.extend(ranks::step(&subject, limits).map(str::to_owned));
        }
        fallback.refused_type = refused_type;
        fallback.step = (!steps.is_empty()).then(|| steps.join(" "));
    }
}
