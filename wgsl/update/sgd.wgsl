// Stochastic gradient descent, with plain or Nesterov momentum. PyTorch multiplies the velocity by the
// rate. With RATE_INSIDE, as in Caffe, the rate multiplies each gradient on its way into the velocity.

{% include "update/optimizer.wgsl" %}

fn descent(rate: f32) -> vec4f {
{% if HAS_MOMENTUM %}
    // The first gradient enters the velocity whole.
    let undamped = select(1 - DAMPENING, 1.0, earlier_updates() == 0);
    let push = gradient * select(undamped, rate, RATE_INSIDE);
    velocity = step_state.momentum * velocity + push;
    return select(rate, 1.0, RATE_INSIDE) * select(velocity, push + step_state.momentum * velocity, NESTEROV);
{% else %}
    return rate * gradient;
{% endif %}
}
