// A transpose between two reshapes. An element gathers four values of the result: as one vector if they lie
// together in x, and otherwise one at a time.

{% include "lib/elements.wgsl" %}

// From a value's number in the result, without padding, to its row and channel in x.
fn source_of(index: u32) -> vec2u {
    var source = 0u;
{% for axis in range(RANK) %}
    source += index / STRIDE_{{ axis }} % SIZE_{{ axis }} * SOURCE_STRIDE_{{ axis }};
{% endfor %}
    return vec2u(source / SOURCE_CHANNELS, source % SOURCE_CHANNELS);
}

fn element(row: u32, column: u32) {
    let indices = row * CHANNELS + min(channels_of(column), vec4u(CHANNELS - 1));
{% if MOVES_VECTORS %}
    let source = source_of(indices.x);
    emit(row, column, load_x(source.x, source.y / 4));
{% else %}
    var value = vec4f();
{% for lane in range([CHANNELS, 4] | min) %}
    let source{{ lane }} = source_of(indices[{{ lane }}]);
    value[{{ lane }}] = load_x(source{{ lane }}.x, source{{ lane }}.y / 4)[source{{ lane }}.y % 4];
{% endfor %}
    emit(row, column, value);
{% endif %}
}
