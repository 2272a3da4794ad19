// Raises the last number of `gate` (see finite_check.wgsl) if any of the batch's statistics, each (C,), is NaN or
// not below LIMIT. The loss need not show that: an infinite variance normalises its channel to zeros.
// An element is one vector of each statistic. All that store anything store the same value.

{% include "lib/elements.wgsl" %}

fn element(row: u32, column: u32) {
    // Without their signs, floats are in the order of their bits, and NaN is above them all.
    var largest = vec4u();
{% for name, binding in launch.bindings.items() if name != "gate" %}
    if column < {{ binding.tensor.columns }} {
        largest = max(largest, bitcast<vec4u>({{ name }}_at(column)) & vec4u(0x7fffffff));
    }
{% endfor %}
    if any(largest >= vec4u(bitcast<u32>(f32(LIMIT)))) {
        store_gate(0, 0, vec4f(gate_at(0).xyz, 1));
    }
}
