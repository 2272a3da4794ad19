// Dropout, whose mask depends only on the element, the stream, the step and the seed.

{% if first_time("random") %}
{% include "lib/random.wgsl" %}
{% endif %}

fn dropout(x: vec4f, probability: f32, boost: f32, stream: u32, at: Position) -> vec4f {
    let draw = uniform_random(vec4u(at.index, stream, step_state.number, step_state.seed));
    return x * select(vec4f(), vec4f(boost), draw >= vec4f(probability));
}
