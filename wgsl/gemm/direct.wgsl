// The method with no workgroup memory and no barriers: each invocation loads its own blocks.
// On a software adapter a workgroup is the lanes of one SIMD register, which differ only in their rows,
// so each load of B serves them all. On Intel's GPUs the caches do the sharing.

fn a_lines(outer: array<AOuter, 4>, step: u32) -> Block {
{% for line in range(4) %}
    let inner{{ line }} = a_inner(step, {{ line }});
{% endfor %}
    return Block(
{% for line in range(4) %}
        a_value(a_at(a_index(outer[{{ line }}], inner{{ line }})), outer[{{ line }}], inner{{ line }}),
{% endfor %}
    );
}

fn b_lines(column: u32, group: u32, step: u32) -> Block {
    return Block(
{% for line in range(4) %}
        b_at(b_outer(column, {{ line }}, group) + b_inner(step, {{ line }})),
{% endfor %}
    );
}

fn run(workgroup: u32, thread: u32) {
    let tile = tile_of(workgroup);
{% for i in range(BLOCKS_DOWN) %}
    let block{{ i }} = block_in(tile, {{ i }} * THREADS_DOWN + down_of(thread));
    let outer{{ i }} = array({% for line in range(4) %}a_outer(block{{ i }}, {{ line }}, tile.group), {% endfor %});
{% endfor %}
    var sums = Sums();
    for (var step = tile.first_step; step < tile.stop_step; step++) {
{% for i in range(BLOCKS_DOWN) %}
        let a{{ i }} = a_lines(outer{{ i }}, step);
{% endfor %}
{% for j in range(BLOCKS_ACROSS) %}
        let b{{ j }} = b_lines(column_in(tile, {{ j }} * THREADS_ACROSS + across_of(thread)), tile.group, step);
{% for i in range(BLOCKS_DOWN) %}
{% set n = i * BLOCKS_ACROSS + j %}
        sums[{{ n }}] = multiply_add(sums[{{ n }}], a{{ i }}, b{{ j }});
{% endfor %}
{% endfor %}
    }
    store_sums(tile, thread, sums);
}
