// The main loop of the methods that pass operands through workgroup memory, a *stage* of STAGE_STEPS steps
// at a time. The next stage's loads are issued before this one is multiplied, and nothing looks at them until
// after, which hides the latency of memory. The method supplies:
//   put_a(step, line, block, vector), put_b  store one line in the stage
//   multiply_stage(sums, thread, steps)      adds the stage's first `steps` steps to its Accumulators

// An invocation fetches one line of one step, for every CREW-th block of the tile.
struct LoadSlot {
    step: u32,
    line: u32,
    block: u32,
}

// Neighbouring invocations follow the axis on which the operand is contiguous, so loads coalesce.
fn load_slot(thread: u32, along_sum: bool) -> LoadSlot {
    if along_sum {
        return LoadSlot(thread % STAGE_STEPS, thread / STAGE_STEPS % 4, thread / (STAGE_STEPS * 4));
    }
    return LoadSlot(thread / (CREW * 4), thread / CREW % 4, thread % CREW);
}

fn sum_stages(tile: Tile, thread: u32) -> Accumulators {
    let for_a = load_slot(thread, A_ALONG_SUM);
    let for_b = load_slot(thread, B_ALONG_SUM);
{% for n in range(A_FETCHES) %}
    let a_outer{{ n }} = a_outer(block_in(tile, min(for_a.block + {{ n }} * CREW, TILE_HEIGHT - 1)), for_a.line, tile.group);
{% endfor %}
{% for n in range(B_FETCHES) %}
    let b_outer{{ n }} = b_outer(column_in(tile, min(for_b.block + {{ n }} * CREW, TILE_WIDTH - 1)), for_b.line, tile.group);
{% endfor %}
    // Steps past the last repeat it: a load that only some invocations made would be waited for at once.
    let last_step = max(tile.stop_step, 1) - 1;
    var a_loaded: array<Stored_a, A_FETCHES>;
    var b_loaded: array<Stored_b, B_FETCHES>;

    // Each round fetches one stage, multiplies the one before, and then hands the new one over.
    var sums: Accumulators;
    var staged_steps = 0u;
    for (var step = tile.first_step; ; step += STAGE_STEPS) {
        let a_place = a_inner(min(step + for_a.step, last_step), for_a.line);
        let b_place = b_inner(min(step + for_b.step, last_step), for_b.line);
        // This runs once, since `zero` is 0. Without a loop around them, Mesa moves the loads down to their use.
        var turn = 0u;
        loop {
{% for n in range(A_FETCHES) %}
            a_loaded[{{ n }}] = a_stored(a_index(a_outer{{ n }}, a_place) + turn);
{% endfor %}
{% for n in range(B_FETCHES) %}
            b_loaded[{{ n }}] = b_stored(b_outer{{ n }} + b_place + turn);
{% endfor %}
            continuing {
                turn++;
                break if turn > step_state.zero;
            }
        }

        multiply_stage(&sums, thread, staged_steps);
        if step >= tile.stop_step {
            break;
        }
        workgroupBarrier();

        let is_past_end = MULTIPLIES_WHOLE_STAGES && (PHASE_COUNT > 1 || STEPS % STAGE_STEPS != 0) && step + for_a.step > last_step;
{% for n in range(A_FETCHES) %}
        let a{{ n }} = a_value(Vector(a_decoded(a_loaded[{{ n }}])), a_outer{{ n }}, a_place);
        put_a(for_a.step, for_a.line, for_a.block + {{ n }} * CREW, select(a{{ n }}, Vector(), is_past_end));
{% endfor %}
{% for n in range(B_FETCHES) %}
        put_b(for_b.step, for_b.line, for_b.block + {{ n }} * CREW, Vector(b_decoded(b_loaded[{{ n }}])));
{% endfor %}
        staged_steps = min(tile.stop_step - step, STAGE_STEPS);
        workgroupBarrier();
    }
    return sums;
}
