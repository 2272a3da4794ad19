// RMSprop: the gradient over its running root mean square, or over its deviation if CENTERED.

{% include "update/optimizer.wgsl" %}

fn descent(rate: f32) -> vec4f {
    square = ALPHA * square + (1 - ALPHA) * gradient * gradient;
    var spread = square;
{% if CENTERED %}
    mean = ALPHA * mean + (1 - ALPHA) * gradient;
    spread = max(spread - mean * mean, vec4f());
{% endif %}
    var heading = gradient / (sqrt(spread) + EPS);
{% if MOMENTUM %}
    heading += MOMENTUM * velocity;
    velocity = heading;
{% endif %}
    return rate * heading;
}
