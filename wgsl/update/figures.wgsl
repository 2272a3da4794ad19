// Writes up to four metrics, each (1,), into COLUMN of this batch's row of the log (SLOTS, ...).
// There is one element.

{% include "lib/elements.wgsl" %}

fn element(row: u32, column: u32) {
    var figures = vec4f();
{% for name in launch.bindings if name != "log" %}
    figures[{{ loop.index0 }}] = {{ name }}_at(0).x;
{% endfor %}
    store_log(step_state.number % SLOTS, COLUMN, figures);
}
