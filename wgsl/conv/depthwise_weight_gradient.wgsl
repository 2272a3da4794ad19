// Partial sums (N x RUNS, KH, KW, 1, C) of a depthwise convolution's weight gradient.
// An element sums one row of the filter, for four channels, over RUN_STRIPS strips of one sample.

{% include "conv/strips.wgsl" %}

fn element(row: u32, column: u32) {
    let sample = row / TAPS.y / RUNS;
    let first = sample * STRIPS + row / TAPS.y % RUNS * RUN_STRIPS;
    var sums = array<vec4f, TAPS.x>();
    for (var strip = first; strip < min(first + RUN_STRIPS, (sample + 1) * rolled(STRIPS)); strip++) {
        let under = pixels_under(strip, row % TAPS.y, column);
{% for place in range(STRIP) %}
        let exists{{ place }} = has_position(strip, {{ place }});
        let dy{{ place }} = load_upstream(first_position(strip) + {{ place }} * u32(exists{{ place }}), column);
{% for tap in range(TAPS[0]) %}
        sums[{{ tap }}] = fma(under[{{ place }}][{{ tap }}], select(vec4f(), dy{{ place }}, exists{{ place }}), sums[{{ tap }}]);
{% endfor %}
{% endfor %}
    }
{% for tap in range(TAPS[0]) %}
    emit(row * TAPS.x + {{ tap }}, column, sums[{{ tap }}]);
{% endfor %}
}
