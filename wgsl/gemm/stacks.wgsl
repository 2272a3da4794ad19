// A stack of matrix products, C (M, N) = A (M, K) x B (K, N). Each pair of matrices is one of the core's groups.
// An operand lies ALONG_SUM if K is its last axis. Its STRIDE is that of its other matrix axis, in vectors.

const HAS_GAPS = M % BLOCK_ROWS != 0;

{% for tensor in "A", "B", "RESULT" %}
fn {{ tensor.lower() }}_start(group: u32) -> u32 {
    var start = 0u;
{% for axis in range(STACK_RANK) %}
    start += group / STACK_PERIOD_{{ axis }} % STACK_SIZE_{{ axis }} * {{ tensor }}_STACK_STRIDE_{{ axis }};
{% endfor %}
    return start;
}

{% endfor %}
fn enter_phase(number: u32) -> u32 {
    return STEPS;
}

// Depths past the last repeat it, and meet zeros in A.
fn depth_of(step: u32, line: u32) -> u32 {
    return select(min(step * 4 + line, K - 1), step * 4 + line, K % 4 == 0);
}

alias AOuter = u32;

struct AInner {
    offset: u32,
    exists: bool,
}

fn a_outer(block: u32, line: u32, group: u32) -> AOuter {
    return a_start(group) + {{ "min(block * BLOCK_ROWS + line, M - 1) * A_STRIDE" if A_ALONG_SUM else "block" }};
}

fn a_inner(step: u32, line: u32) -> AInner {
{% if A_ALONG_SUM %}
    return AInner(step, true);
{% else %}
    return AInner(depth_of(step, line) * A_STRIDE, K % 4 == 0 || step * 4 + line < K);
{% endif %}
}

fn a_index(outer: AOuter, inner: AInner) -> u32 {
    return outer + inner.offset;
}

fn a_value(loaded: Vector, outer: AOuter, inner: AInner) -> Vector {
    return select(Vector(), loaded, inner.exists);
}

fn b_outer(column: u32, line: u32, group: u32) -> u32 {
    return b_start(group) + {{ "min(column * 4 + line, N - 1) * B_STRIDE" if B_ALONG_SUM else "column" }};
}

fn b_inner(step: u32, line: u32) -> u32 {
    return {{ "step" if B_ALONG_SUM else "depth_of(step, line) * B_STRIDE" }};
}

fn result_row(block: u32, line: u32) -> u32 {
    let row = block * BLOCK_ROWS + line;
    return select(NOWHERE, row * RESULT_STRIDE, !HAS_GAPS || row < M);
}

{% include "gemm/core.wgsl" %}
