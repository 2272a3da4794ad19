// Convolution as a matrix product; with TRANSPOSED filters, stride phases of its data gradient.
//   A  the image as [position, (tap, channel)]
//   B  the filters (KH, KW, INPUTS, GROUPS x outputs) as [(tap, channel), result channel]
//   C  [position, result channel]

{% include "conv/patches.wgsl" %}

const HAS_GAPS = PIXELS % BLOCK_ROWS != 0 || OVERHANGS;

fn enter_phase(number: u32) -> u32 {
{% if PHASE_COUNT > 1 %}
    phase = phase_of(number);
    // Not from the variable, which Tint does not take for uniform.
    let taps = phase_of(number).taps;
    return taps.x * taps.y * SOURCE_COLUMNS;
{% else %}
    return STEPS;
{% endif %}
}

alias AOuter = Point;
alias AInner = Point;

fn a_outer(block: u32, line: u32, group: u32) -> AOuter {
    let corner = corner_of(min(block * BLOCK_ROWS + line, PIXELS - 1));
    return in_vectors(corner, GROUPS * SOURCE_COLUMNS, group * SOURCE_COLUMNS);
}

fn a_inner(step: u32, line: u32) -> AInner {
    return in_vectors(reach_of(step / SOURCE_COLUMNS), GROUPS * SOURCE_COLUMNS, step % SOURCE_COLUMNS);
}

fn a_index(corner: AOuter, reach: AInner) -> u32 {
    return source_row(corner, reach);
}

fn a_value(loaded: Vector, corner: AOuter, reach: AInner) -> Vector {
    return select(Vector(), loaded, is_inside(corner, reach));
}

// A line of the filters is one input channel. Channels past the last repeat it: they meet the zeros that
// pad the image, or land in the result's own padding.
fn input_offset(column: u32, line: u32) -> u32 {
    let channel = column * 4 + line;
    return select(min(channel, INPUTS - 1), channel, INPUTS % 4 == 0) * (GROUPS * OUTPUT_COLUMNS);
}

fn b_outer(column: u32, line: u32, group: u32) -> u32 {
    return group * OUTPUT_COLUMNS + {{ "input_offset(column, line)" if TRANSPOSED else "column" }};
}

fn b_inner(step: u32, line: u32) -> u32 {
    let column = step % SOURCE_COLUMNS;
    let tap_offset = filter_tap(step / SOURCE_COLUMNS) * (INPUTS * GROUPS * OUTPUT_COLUMNS);
    return tap_offset + {{ "column" if TRANSPOSED else "input_offset(column, line)" }};
}

fn result_row(block: u32, line: u32) -> u32 {
    let position = block * BLOCK_ROWS + line;
    let exists = (PIXELS % BLOCK_ROWS == 0 || position < PIXELS) && has_target(position);
    return select(NOWHERE, target_row(position), exists);
}

{% include "gemm/core.wgsl" %}
