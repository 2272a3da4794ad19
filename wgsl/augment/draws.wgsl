// What the augmentations share: images x (N, HEIGHT, WIDTH, C) -> (N, RESULT_HEIGHT, RESULT_WIDTH, C).
// An element is four channels of one pixel of the result, which the including shader's `augmented` gives.

{% include "lib/elements.wgsl" %}
{% if first_time("random") %}
{% include "lib/random.wgsl" %}
{% endif %}

const SIZE = vec2i(HEIGHT, WIDTH);

// Four numbers in [0, 1) that depend on the sample's place in the global batch, not on who computes it.
// Those that pad a short batch get the last real one's.
fn draws_of(sample: u32) -> vec4f {
    let place = step_state.first_sample + min(sample, step_state.samples - 1);
    return uniform_random(vec4u(place, STREAM, step_state.number, step_state.seed));
}

// A whole number below `choices` for each axis.
fn chosen(draws: vec2f, choices: vec2i) -> vec2i {
    return min(vec2i(draws * vec2f(choices)), choices - 1);
}

// `place` is (down, across). Outside the image, all is zero.
fn pixel(sample: u32, place: vec2i, column: u32) -> vec4f {
    let inside = clamp(place, vec2i(), SIZE - 1);
    let value = load_x((sample * HEIGHT + u32(inside.x)) * WIDTH + u32(inside.y), column);
    return select(vec4f(), value, all(inside == place));
}

fn element(row: u32, column: u32) {
    let place = vec2u(row / RESULT_WIDTH % RESULT_HEIGHT, row % RESULT_WIDTH);
    emit(row, column, augmented(row / RESULT_WIDTH / RESULT_HEIGHT, vec2i(place), column));
}
