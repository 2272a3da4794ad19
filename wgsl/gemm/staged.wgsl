// The method of a GPU's ordinary arithmetic: each invocation multiplies its own blocks out of the stage.
// In f16, which runs in pairs at twice the rate, it sums one stage and then adds that to its f32 sums.

const CREW = WORKGROUP_SIZE / (STAGE_STEPS * 4);
const MULTIPLIES_WHOLE_STAGES = false;

// A stage is laid out [operand][line][step][block]. An odd pitch sends neighbouring invocations to different
// banks, whichever of the last three they differ in.
const A_PITCH = (A_FETCHES * CREW) | 1;
const B_PITCH = (B_FETCHES * CREW) | 1;
const A_START = 0;
const B_START = 4 * STAGE_STEPS * A_PITCH;
{% set in_half = "f16" in extensions %}
{% set stage = "half_stage" if in_half else "scratch" %}
{% if in_half %}
var<workgroup> half_stage: array<Vector, 4 * STAGE_STEPS * (A_PITCH + B_PITCH)>;
{% endif %}

{% for x, X in ["aA", "bB"] %}
fn {{ x }}_slot(step: u32, line: u32, block: u32) -> u32 {
    return {{ X }}_START + (line * STAGE_STEPS + step) * {{ X }}_PITCH + block;
}

fn put_{{ x }}(step: u32, line: u32, block: u32, vector: Vector) {
    {{ stage }}[{{ x }}_slot(step, line, block)] = vector;
}

// `first` is the slot of the block's first line, so that the others are constant offsets from it.
fn {{ x }}_lines(first: u32) -> Block {
    const NEXT = STAGE_STEPS * {{ X }}_PITCH;
    return Block({{ stage }}[first], {{ stage }}[first + NEXT], {{ stage }}[first + 2 * NEXT], {{ stage }}[first + 3 * NEXT]);
}

{% endfor %}
alias Accumulators = Sums;

fn multiply_stage(sums: ptr<function, Accumulators>, thread: u32, steps: u32) {
    var stage_sums = {{ "array<Block, %d>()" % blocks if in_half else "*sums" }};
    var a_first = a_slot(0, 0, down_of(thread));
    var b_first = b_slot(0, 0, across_of(thread));
    for (var step = 0u; step < steps; step++) {
{% for i in range(BLOCKS_DOWN) %}
        let a{{ i }} = a_lines(a_first + {{ i }} * THREADS_DOWN);
{% endfor %}
{% for j in range(BLOCKS_ACROSS) %}
        let b{{ j }} = b_lines(b_first + {{ j }} * THREADS_ACROSS);
{% for i in range(BLOCKS_DOWN) %}
{% set n = i * BLOCKS_ACROSS + j %}
        stage_sums[{{ n }}] = multiply_add(stage_sums[{{ n }}], a{{ i }}, b{{ j }});
{% endfor %}
{% endfor %}
        a_first += A_PITCH;
        b_first += B_PITCH;
    }
{% if in_half %}
{% for n in range(blocks) %}
    (*sums)[{{ n }}] += mat4x4f(stage_sums[{{ n }}]);
{% endfor %}
{% else %}
    *sums = stage_sums;
{% endif %}
}

{% include "gemm/stages.wgsl" %}

fn run(workgroup: u32, thread: u32) {
    let tile = tile_of(workgroup);
    store_sums(tile, thread, sum_stages(tile, thread));
}
