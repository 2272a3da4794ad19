// The frame of kernels that reduce each of ROWS rows of CHANNELS values, and then rewrite it.
// A team of TEAM_SIZE neighbouring invocations takes turns at a row's vectors. The including shader defines
// `rewrite(row, member)`, in which `row_sum` and `row_max` give every member the whole team's result.

// False for the invocations past the last row, which repeat it so as to reach every barrier.
var<private> has_row: bool;
{% if TEAM_SIZE > 1 %}
var<private> own_slot: u32;
var<workgroup> slots: array<f32, WORKGROUP_SIZE>;
{% endif %}

fn plus(a: f32, b: f32) -> f32 { return a + b; }
fn larger(a: f32, b: f32) -> f32 { return select(a, b, beats(vec4f(b), vec4f(a)).x); }

{% for name, merge in ("sum", "plus"), ("max", "larger") %}
fn row_{{ name }}(lanes: vec4f) -> f32 {
    var total = {{ merge }}({{ merge }}(lanes.x, lanes.y), {{ merge }}(lanes.z, lanes.w));
{% if TEAM_SIZE > 1 %}
    workgroupBarrier();
    slots[own_slot] = total;
{% for level in range((TEAM_SIZE - 1).bit_length()) | reverse %}
    workgroupBarrier();
    if own_slot % TEAM_SIZE < {{ 2 ** level }} {
        total = {{ merge }}(total, slots[own_slot + {{ 2 ** level }}]);
        slots[own_slot] = total;
    }
{% endfor %}
    workgroupBarrier();
    total = slots[own_slot - own_slot % TEAM_SIZE];
{% endif %}
    return total;
}

{% endfor %}
// `filler` in the lanes that only pad the row.
fn inside_row(x: vec4f, column: u32, filler: f32) -> vec4f {
    return {{ "select(vec4f(filler), x, channels_of(column) < vec4u(CHANNELS))" if CHANNELS % 4 else "x" }};
}

fn run(workgroup: u32, thread: u32) {
    let row = (workgroup * WORKGROUP_SIZE + thread) / TEAM_SIZE;
    has_row = row < ROWS;
{% if TEAM_SIZE > 1 %}
    own_slot = thread;
{% endif %}
    rewrite(min(row, ROWS - 1), thread % TEAM_SIZE);
}
