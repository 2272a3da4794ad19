// Writes the first vector of a row of the log (SLOTS, ...): the loss, the first metric, whether any batch has failed, and
// whether `probe`, a gradient, is zero in PROBED vectors spread over it.
// A batch fails if its loss, or one of the first CHECKED vectors of `probe`, is not finite.
// `gate` (4,) holds the factor for the gradients, which a failure makes negative until the host steps in;
// whether this batch is the first to fail; whether any has; and the alarm of alarm.wgsl, a failure too.
// There is one element.

{% include "lib/elements.wgsl" %}

fn is_spoiled(x: vec4f) -> bool {
    return any((bitcast<vec4u>(x) & vec4u(0x7f800000)) == vec4u(0x7f800000));
}

fn element(row: u32, column: u32) {
    let before = gate_at(0);
    var failed = is_spoiled(loss_at(0).xxxx) || before.w > 0;
    for (var index = 0u; index < rolled(CHECKED); index++) {
        failed = is_spoiled(probe_at(index)) || failed;
    }
    var is_flat = true;
    for (var index = 0u; index < rolled(PROBED); index++) {
        is_flat = all(probe_at(index * STRIDE) == vec4f()) && is_flat;
    }
    let ever = max(before.z, f32(failed));
    store_gate(0, 0, vec4f(select(before.x, -1.0, failed), ever - before.z, ever, 0));
    store_log(step_state.number % SLOTS, 0, vec4f(loss_at(0).x, metric_at(0).x, ever, f32(is_flat)));
}
