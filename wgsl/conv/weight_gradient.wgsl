// The gradient of a convolution's filters, as a matrix product that sums over the batch.
//   A  the image as [(tap, channel), position]
//   B  the maps' gradient as [position, output channel]
//   C  (KH, KW, INPUTS, GROUPS x outputs)
// With BIAS_ROW, A ends in a row of ones, so C ends in the gradient of the bias.

{% include "conv/patches.wgsl" %}

const HAS_GAPS = INPUTS % 4 != 0 || BIAS_ROW;

fn enter_phase(number: u32) -> u32 {
    return STEPS;
}

fn is_bias(block: u32) -> bool {
    return BIAS_ROW && block == HEIGHT - 1;
}

// A block's rows are the four channels of one vector under one tap.
struct AOuter {
    reach: Point,
    are_ones: bool,
}

// Positions past the last repeat it, and are zeros in A.
struct AInner {
    corner: Point,
    exists: bool,
}

fn position_of(step: u32, line: u32) -> u32 {
    return select(min(step * 4 + line, PIXELS - 1), step * 4 + line, PIXELS % 4 == 0);
}

fn a_outer(block: u32, line: u32, group: u32) -> AOuter {
    let column = group * INPUT_COLUMNS + block % INPUT_COLUMNS;
    return AOuter(in_vectors(reach_of(block / INPUT_COLUMNS), GROUPS * INPUT_COLUMNS, column), is_bias(block));
}

fn a_inner(step: u32, line: u32) -> AInner {
    let corner = in_vectors(corner_of(position_of(step, line)), GROUPS * INPUT_COLUMNS, 0);
    return AInner(corner, PIXELS % 4 == 0 || step * 4 + line < PIXELS);
}

fn a_index(outer: AOuter, inner: AInner) -> u32 {
    return source_row(inner.corner, outer.reach);
}

fn a_value(loaded: Vector, outer: AOuter, inner: AInner) -> Vector {
    let pixel = select(Vector(), loaded, inner.exists && is_inside(inner.corner, outer.reach));
    return Vector(select(pixel.x, Scalar(inner.exists), outer.are_ones), pixel.yzw);
}

fn b_outer(column: u32, line: u32, group: u32) -> u32 {
    return group * OUTPUT_COLUMNS + column;
}

fn b_inner(step: u32, line: u32) -> u32 {
    return position_of(step, line) * (GROUPS * OUTPUT_COLUMNS);
}

fn result_row(block: u32, line: u32) -> u32 {
    let channel = block % INPUT_COLUMNS * 4 + line;
    let exists = !HAS_GAPS || channel < select(INPUTS, 1u, is_bias(block));
    return select(NOWHERE, block / INPUT_COLUMNS * INPUTS + channel, exists);
}

{% include "gemm/core.wgsl" %}
