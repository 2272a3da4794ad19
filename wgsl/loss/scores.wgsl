// What the losses over scores (ROWS, CLASSES) and labels (ROWS, 1) share. An element is one row: a sample or a pixel.

{% include "lib/elements.wgsl" %}

fn is_class(column: u32) -> vec4<bool> {
    return channels_of(column) < vec4u(CLASSES);
}

fn one_hot(label: u32, column: u32) -> vec4f {
    return vec4f(channels_of(column) == vec4u(label));
}

fn class_weights(column: u32) -> vec4f {
{% if WEIGHTED %}
    return load_weights(0, column);
{% else %}
    return vec4f(is_class(column));
{% endif %}
}

struct Sample {
    label: u32,
    label_score: f32,
    label_weight: f32,
    top_score: f32,
    counts: f32,  // 0 for the label that is IGNORED, and otherwise 1.
}

// Also stores whether the label is the top class, which is the first of equals.
fn survey(row: u32) -> Sample {
    let given = load_labels(row, 0).x;
    let label = min(u32(max(given, 0)), CLASSES - 1);
    let counts = f32(given != IGNORED);
    var top_score = LOWEST;
    var top = 0u;
    for (var column = 0u; column < rolled(SCORE_COLUMNS); column++) {
        let scores = select(vec4f(LOWEST), load_scores(row, column), is_class(column));
{% for lane in range(4) %}
        if scores[{{ lane }}] > top_score {
            top_score = scores[{{ lane }}];
            top = column * 4 + {{ lane }};
        }
{% endfor %}
    }
    store_hit(row, 0, vec4f(counts * f32(top == label)));
    let weight = class_weights(label / 4)[label % 4];
    return Sample(label, load_scores(row, label / 4)[label % 4], weight, top_score, counts);
}
