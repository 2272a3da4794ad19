// The frame of assignments to States, for several members at once. An invocation loads one vector of each of
// its member's tensors into a variable of that name, calls `update()`, and stores the States' variables.

{% for name in members[0].bindings %}
var<private> {{ name }}: vec4f;
{% endfor %}
{% for name, value in members[0].settings.items() %}
var<private> {{ name }}: {{ "u32" if value is integer else "f32" }};
{% endfor %}

fn run(workgroup: u32, thread: u32) {
{% if "gate" in launch.bindings %}
    // It marks a batch that diverged, or gradients that overflowed under loss scaling.
    if gate_at(0).x < 0 {
        return;
    }
{% endif %}
{% for member in members %}
{% set n = loop.index0 %}
    if workgroup < {{ starts[n] + member.workgroups }} {
        let index = (workgroup - {{ starts[n] }}) * WORKGROUP_SIZE + thread;
        if index < {{ member.vectors }} {
{% for name in member.bindings %}
            {{ name }} = {{ name }}_{{ n }}_at(index);
{% endfor %}
{% for name, value in member.settings.items() %}
            {{ name }} = {{ value | literal }};
{% endfor %}
            update();
{% for name, binding in member.bindings.items() if binding.writes %}
            store_{{ name }}_{{ n }}(index / {{ binding.tensor.columns }}, index % {{ binding.tensor.columns }}, {{ name }});
{% endfor %}
        }
        return;
    }
{% endfor %}
}
