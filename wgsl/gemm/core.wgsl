// The matrix-product core: C = A x B for each of GROUPS groups, in blocks of BLOCK_ROWS x 4.
// C is HEIGHT x WIDTH blocks, and the sum runs over STEPS blocks, cut into SPLITS parts.
// A workgroup sums one tile of C over one split, and an invocation BLOCKS_DOWN x BLOCKS_ACROSS of its blocks.
//
// A block of an operand is four vectors of its tensor, the *lines*. If the operand lies ALONG_SUM, a line is
// one row of A (or column of B) at four depths; otherwise it is one depth of four rows. The including shader
// says where a line is, in two parts, so that the part that the sum does not change is worked out once:
//   a_outer(block, line, group) -> AOuter        a_inner(step, line) -> AInner
//   a_index(outer, inner) -> u32                 a_value(loaded, outer, inner) puts in the padding
//   b_outer(column, line, group) + b_inner(step, line)   is the index in B
//   enter_phase(phase) -> u32                    starts a stride phase, and gives its number of steps
//   result_row(block, line) -> u32               where a row of C goes, or NOWHERE
//   result_start(group) -> u32                   the first row of a group's C, if GROUPS_ARE_STACKED
// Only the first DEPTH of a block's four depths are multiplied, and its first USED_ROWS rows kept.

const NOWHERE = 0xffffffffu;
const TILE_HEIGHT = THREADS_DOWN * BLOCKS_DOWN;
const TILE_WIDTH = THREADS_ACROSS * BLOCKS_ACROSS;

{% if tile.scratch_vectors(launch.kernel.partials is not none) %}
// It serves the method, and afterwards any reduction.
var<workgroup> scratch: array<vec4f, {{ tile.scratch_vectors(launch.kernel.partials is not none) }}>;
{% endif %}

struct Tile {
    top: u32,
    left: u32,
    group: u32,
    phase: u32,
    split: u32,
    first_step: u32,
    stop_step: u32,
}

fn tile_of(workgroup: u32) -> Tile {
    let split = workgroup / SPLIT_PERIOD % SPLITS;
    let phase = workgroup / (TILES_ACROSS * GROUPS) % PHASE_COUNT;
    let steps = enter_phase(phase);
    return Tile(
        workgroup / ROW_PERIOD % TILES_DOWN * TILE_HEIGHT,
        workgroup % TILES_ACROSS * TILE_WIDTH,
        workgroup / GROUP_PERIOD % GROUPS,
        phase,
        split,
        split * SPLIT_STEPS,
        min((split + 1) * SPLIT_STEPS, steps),
    );
}

// A tile may overhang the matrix. The overhang repeats the last block, and is never stored.
fn block_in(tile: Tile, down: u32) -> u32 {
    return min(tile.top + down, HEIGHT - 1);
}

fn column_in(tile: Tile, across: u32) -> u32 {
    return min(tile.left + across, WIDTH - 1);
}

// An invocation's first block in the tile. Its others are interleaved with its neighbours', so that
// accesses coalesce. Invocations that only fill up a subgroup repeat the last row's work.
fn down_of(thread: u32) -> u32 {
    return min(thread / THREADS_ACROSS, THREADS_DOWN - 1);
}

fn across_of(thread: u32) -> u32 {
    return thread % THREADS_ACROSS;
}

// An invocation's blocks, row by row. Column r of a block holds its row r.
{% set blocks = BLOCKS_DOWN * BLOCKS_ACROSS %}
alias Sums = array<mat4x4f, {{ blocks }}>;

alias Scalar = {{ "f16" if "f16" in extensions else "f32" }};
alias Vector = vec4<Scalar>;
alias Block = mat4x4<Scalar>;

// Adds the product of two blocks, each given as its lines. Every sum takes its depths in order, so all
// tiles round alike. A CPU finishes one sum while it is in a register; a GPU wants independent neighbours.
fn multiply_add(sums: Block, a_lines: Block, b_lines: Block) -> Block {
    let b = {{ "transpose(b_lines)" if B_ALONG_SUM else "b_lines" }};
    var updated = sums;
{% for n in range(USED_ROWS * DEPTH) %}
{% set row, k = (n % USED_ROWS, n // USED_ROWS) if cooperates else (n // DEPTH, n % DEPTH) %}
    updated[{{ row }}] = fma(Vector(a_lines{{ "[%d][%d]" % ((row, k) if A_ALONG_SUM else (k, row)) }}), b[{{ k }}], updated[{{ row }}]);
{% endfor %}
    return updated;
}

{% include "gemm/results.wgsl" %}
{% include "gemm/" ~ tile.method.name.lower().replace("packed", "staged") ~ ".wgsl" %}
