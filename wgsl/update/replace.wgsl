// Copies a value into a weight of the same shape.

{% include "update/assign.wgsl" %}

fn update() {
    weight = value;
}
