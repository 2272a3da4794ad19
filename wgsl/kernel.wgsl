// The frame of every compute shader: its constants, bindings and entry point.
// The included shader defines `run(workgroup, thread)`.

{% for extension in extensions %}
enable {{ extension }};
{% endfor %}
{% if "subgroups" in extensions %}
// Tint wants matrices' addresses to be uniform over the workgroup. The hardware needs only the subgroup.
diagnostic(off, chromium.subgroup_matrix_uniformity);
{% endif %}

const WORKGROUP_SIZE = {{ launch.kernel.workgroup_size }};
{% for name, value in launch.kernel.constants.items() %}
const {{ name }} = {{ value | literal }};
{% endfor %}

{% include "lib/step.wgsl" %}
@group(0) @binding(0) var<uniform> step_state: Step;

// A loop bound that software adapters cannot see through. They unroll short loops, which
// multiplies their compile time and gains them nothing.
fn rolled(bound: u32) -> u32 {
    return bound{{ " + step_state.zero" if software }};
}

{% if sliced %}
// The workgroups of this dispatch, and the vector at which each binding's window starts.
struct Slice {
    first_workgroup: u32,
    stop_workgroup: u32,
    grid_width: u32,
{% for name in launch.bindings %}
    start_of_{{ name }}: u32,
{% endfor %}
}
@group(0) @binding(1) var<uniform> slice: Slice;
{% endif %}

{% include "lib/bindings.wgsl" %}
{% include "lib/floats.wgsl" %}
{% if launch.epilogue %}
{% include "lib/epilogue.wgsl" %}
{% endif %}
{% include launch.kernel.shader %}

// Workgroups are numbered along a two-dimensional grid, because one dimension holds only 65,535.
@compute @workgroup_size(WORKGROUP_SIZE)
{% if "subgroup_size_control" in extensions %}
@subgroup_size(SUBGROUP_SIZE)
{% endif %}
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) thread: u32,
{% if "subgroups" in extensions %}
    @builtin(subgroup_id) subgroup_id: u32,
{% endif %}
) {
{% if "subgroups" in extensions %}
    subgroup = subgroup_id;
{% endif %}
{% if sliced %}
    let workgroup = slice.first_workgroup + id.y * slice.grid_width + id.x;
    if workgroup < slice.stop_workgroup {
        run(workgroup, thread);
    }
{% elif grid[1] > 1 %}
    let workgroup = id.y * {{ grid[0] }} + id.x;
    if workgroup < {{ launch.kernel.workgroups }} {
        run(workgroup, thread);
    }
{% else %}
    run(id.x, thread);
{% endif %}
}
