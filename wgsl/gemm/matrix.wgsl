// The method of matrix cores. A subgroup multiplies whole f16 *fragments* out of the stage, into f32.
// Subgroups lie in a grid over the tile, and their fragments are interleaved as invocations' blocks are.

const CREW = WORKGROUP_SIZE / (STAGE_STEPS * 4);
const MULTIPLIES_WHOLE_STAGES = true;
{% set subgroups_across = THREADS_ACROSS * 4 // MATRIX_COLUMNS %}
{% set subgroups_down = THREADS_DOWN * THREADS_ACROSS // SUBGROUP_SIZE // subgroups_across %}
{% set fragments_down = THREADS_DOWN * BLOCKS_DOWN * 4 // (subgroups_down * MATRIX_ROWS) %}
const SUBGROUPS_ACROSS = {{ subgroups_across }};
const SUBGROUPS_DOWN = {{ subgroups_down }};

alias Left = subgroup_matrix_left<f16, MATRIX_DEPTH, MATRIX_ROWS>;
alias Right = subgroup_matrix_right<f16, MATRIX_COLUMNS, MATRIX_DEPTH>;
alias Fragment = subgroup_matrix_result<f32, MATRIX_COLUMNS, MATRIX_ROWS>;
alias Accumulators = array<array<Fragment, BLOCKS_ACROSS>, {{ fragments_down }}>;

var<private> subgroup: u32;

// A stage holds each row of A, and each column of B, with its depths side by side: the order in which AMD's
// cores take them. Eight more keep each aligned to 16 bytes, and spread them over the banks.
const PITCH = 4 * STAGE_STEPS + 8;

{% for x, along_sum in [("a", A_ALONG_SUM), ("b", B_ALONG_SUM)] %}
var<workgroup> {{ x }}_stage: array<f16, 4 * {{ x | upper }}_FETCHES * CREW * PITCH>;

fn put_{{ x }}(step: u32, line: u32, block: u32, vector: Vector) {
    let first = slot(step, block) + line{{ " * PITCH" if along_sum }};
{% for lane in range(4) %}
    {{ x }}_stage[first + {{ lane }}{{ " * PITCH" if not along_sum }}] = vector[{{ lane }}];
{% endfor %}
}

{% endfor %}
fn slot(step: u32, block: u32) -> u32 {
    return 4 * (block * PITCH + step);
}

// The block at which one of this subgroup's fragments starts.
fn fragment_top(down: u32) -> u32 {
    return (down * SUBGROUPS_DOWN + subgroup / SUBGROUPS_ACROSS) * (MATRIX_ROWS / 4);
}

fn fragment_left(across: u32) -> u32 {
    return across * THREADS_ACROSS + subgroup % SUBGROUPS_ACROSS * (MATRIX_COLUMNS / 4);
}

fn multiply_stage(sums: ptr<function, Accumulators>, thread: u32, steps: u32) {
    for (var step = 0u; step < steps; step += MATRIX_DEPTH / 4) {
{% for i in range(fragments_down) %}
        let a{{ i }} = subgroupMatrixLoad<Left, row_major>(&a_stage, slot(step, fragment_top({{ i }})), PITCH);
{% endfor %}
{% for j in range(BLOCKS_ACROSS) %}
        let b{{ j }} = subgroupMatrixLoad<Right, col_major>(&b_stage, slot(step, fragment_left({{ j }})), PITCH);
{% for i in range(fragments_down) %}
        sums[{{ i }}][{{ j }}] = subgroupMatrixMultiplyAccumulate(a{{ i }}, b{{ j }}, sums[{{ i }}][{{ j }}]);
{% endfor %}
{% endfor %}
    }
}

{% include "gemm/stages.wgsl" %}

// No invocation knows which part of a fragment it holds. So the sums pass through workgroup memory,
// a strip of THREADS_ACROSS columns at a time, and come out as each invocation's blocks.
const STRIP_PITCH = THREADS_ACROSS + 1;

fn block_of_strip(thread: u32, down: u32) -> mat4x4f {
    let first = 4 * (down * THREADS_DOWN + down_of(thread)) * STRIP_PITCH + across_of(thread);
    return mat4x4f(scratch[first], scratch[first + STRIP_PITCH], scratch[first + 2 * STRIP_PITCH], scratch[first + 3 * STRIP_PITCH]);
}

fn run(workgroup: u32, thread: u32) {
    let tile = tile_of(workgroup);
    let fragments = sum_stages(tile, thread);
{% for j in range(BLOCKS_ACROSS) %}
{% for i in range(fragments_down) %}
    subgroupMatrixStore<row_major>(&scratch, 4 * fragment_top({{ i }}) * STRIP_PITCH + fragment_left(0), fragments[{{ i }}][{{ j }}], STRIP_PITCH);
{% endfor %}
    workgroupBarrier();
{% for i in range(BLOCKS_DOWN) %}
    store_block(tile, thread, {{ i }}, {{ j }}, block_of_strip(thread, {{ i }}));
{% endfor %}
    close_column(tile, thread, {{ j }});
    workgroupBarrier();
{% endfor %}
}
