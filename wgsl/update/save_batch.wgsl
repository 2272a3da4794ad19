// Copies the bits of `packed` (N, VECTORS * 4) to `kept`, if this batch has just shut the gate: see
// finite_check.wgsl. An element is a stretch of one sample, so that a healthy step has few to turn away.

{% include "lib/elements.wgsl" %}

fn element(row: u32, stretch: u32) {
    if gate_at(0).y > 0 {
        let end = min((stretch + 1) * STRETCH, rolled(VECTORS));
        for (var column = stretch * STRETCH; column < end; column++) {
            store_kept(row, column, bitcast<vec4f>(load_packed(row, column)));
        }
    }
}
