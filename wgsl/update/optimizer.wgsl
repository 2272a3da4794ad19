// The frame of every optimiser: clipping, weight decay, and the including shader's `descent(rate)`.
// The gate is the gradient's factor, and all other tensors have the weight's shape.

{% include "update/assign.wgsl" %}

// How many updates this parameter's moments have seen. A layer may be unfrozen late.
fn earlier_updates() -> u32 {
    return step_state.updates - first_step;
}

fn update() {
    let rate = step_state.rate * rate_scale;
    gradient *= gate_at(0).x;
    if DECOUPLED {
        weight *= 1 - rate * decay;
    } else {
        gradient += decay * select(weight, sign(weight), L1);
    }
    let change = descent(rate);
    weight -= change;
}
