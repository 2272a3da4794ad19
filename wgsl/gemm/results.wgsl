// How an invocation's sums leave the matrix-product core, through the epilogue.

// The row and the column of the result tensor for those of C.
fn result_place(tile: Tile, row_in_split: u32, column: u32) -> vec2u {
    let row = tile.split * SPLIT_ROWS + row_in_split;
{% if GROUPS_ARE_STACKED %}
    return vec2u(row + result_start(tile.group), column);
{% elif GROUPS_ARE_ROWS %}
    return vec2u(row * GROUPS + tile.group, column);
{% else %}
    return vec2u(row, tile.group * WIDTH + column);
{% endif %}
}

// All four rows' operands are loaded before any is needed, so the block waits for memory once.
fn store_block(tile: Tile, thread: u32, down: u32, across: u32, sums: mat4x4f) {
    let block = tile.top + down * THREADS_DOWN + down_of(thread);
    let column = tile.left + across * THREADS_ACROSS + across_of(thread);
    let is_inside = (HEIGHT % TILE_HEIGHT == 0 || block < HEIGHT) && (WIDTH % TILE_WIDTH == 0 || column < WIDTH);
    if is_inside && thread < THREADS_DOWN * THREADS_ACROSS {
{% for line in range(USED_ROWS) %}
        let row{{ line }} = result_row(block, {{ line }});
        let is_real{{ line }} = !HAS_GAPS || row{{ line }} != NOWHERE;
        let place{{ line }} = result_place(tile, select({{ "row0 * u32(is_real0)" if line else "0u" }}, row{{ line }}, is_real{{ line }}), column);
        let operands{{ line }} = operands_at(place{{ line }}.x, place{{ line }}.y);
{% endfor %}
{% for line in range(USED_ROWS) %}
        if is_real{{ line }} {
            emit_with(place{{ line }}.x, place{{ line }}.y, sums[{{ line }}], operands{{ line }});
        }
{% endfor %}
    }
}

{% if launch.kernel.partials %}
{% set members, teams, tally_vectors = THREADS_DOWN, THREADS_ACROSS, launch.kernel.partials.tensor.shape[1] %}
{% include "reduce/merging.wgsl" %}
{% endif %}

// Follows the last block of each of an invocation's columns. The whole workgroup must call it.
fn close_column(tile: Tile, thread: u32, across: u32) {
{% if launch.kernel.partials %}
    let total = team_total(thread);
    let column = tile.left + across * THREADS_ACROSS + thread;
    if thread < THREADS_ACROSS && column < WIDTH {
        store_partial(tile.top / TILE_HEIGHT * PHASE_COUNT + tile.phase, tile.group * WIDTH + column, total);
    }
{% endif %}
}

fn store_sums(tile: Tile, thread: u32, sums: Sums) {
{% if cooperates %}
{% for j in range(BLOCKS_ACROSS) %}
{% for i in range(BLOCKS_DOWN) %}
    store_block(tile, thread, {{ i }}, {{ j }}, sums[{{ i * BLOCKS_ACROSS + j }}]);
{% endfor %}
    close_column(tile, thread, {{ j }});
{% endfor %}
{% else %}
    // One copy of the epilogue halves a software adapter's compile time. The loop shifts the next block
    // to the front, because a run-time index would push the sums out of registers.
    var waiting = sums;
    for (var n = 0u; n < rolled({{ blocks }}); n++) {
        store_block(tile, thread, n / BLOCKS_ACROSS, n % BLOCKS_ACROSS, waiting[0]);
{% for n in range(1, blocks) %}
        waiting[{{ n - 1 }}] = waiting[{{ n }}];
{% endfor %}
    }
{% endif %}
}
