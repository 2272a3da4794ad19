// One level of a maximum: x [outer, TERMS, INNER] -> [outer, RUNS, INNER], in vectors.
// An element compares FAN_IN terms. With ACROSS_LANES, each row of x is SOURCE_COLUMNS terms.

{% include "lib/elements.wgsl" %}

fn larger(a: vec4f, b: vec4f) -> vec4f {
    return select(a, b, beats(b, a));
}

fn term_at(index: u32) -> vec4f {
    let value = x_at(index);
{% if ACROSS_LANES %}
    // The zeros that pad a row must not win.
    return select(value.xxxx, value, channels_of(index % SOURCE_COLUMNS) < vec4u(SOURCE_CHANNELS));
{% else %}
    return value;
{% endif %}
}

fn element(row: u32, column: u32) {
    let start = row / INNER_ROWS / RUNS * TERMS * INNER + row % INNER_ROWS * COLUMNS + column;
    let first = row / INNER_ROWS % RUNS * FAN_IN;
    var best = term_at(start + first * INNER);
    for (var term = first + 1; term < min(first + FAN_IN, rolled(TERMS)); term++) {
        best = larger(best, term_at(start + term * INNER));
    }
{% if ACROSS_LANES %}
    best = larger(best, best.yxwz);
    best = larger(best, best.zwxy);
{% endif %}
    emit(row, column, best);
}
