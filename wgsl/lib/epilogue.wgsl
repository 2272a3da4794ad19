// `emit` takes one vector of a kernel's result, applies the pointwise functions that were fused
// into the kernel, stores the values that later kernels read, and tallies them for any reduction.

{% set epilogue = launch.epilogue %}
{% set functions = epilogue.stages | map(attribute="op") | selectattr("definition", "defined") | map(attribute="definition") | unique(attribute="name") | list %}
{% if functions %}
{% include "lib/functions.wgsl" %}
{% endif %}

{% for function in functions %}
fn apply_{{ function.name }}({% for name in function.operands %}{{ name }}: vec4f, {% endfor %}) -> vec4f {
    return {{ function.value }};
}

{% endfor %}
// The samples that pad a short batch have the indices of the last real one, and so stay copies of it.
struct Position {
    is_real: bool,
    index: u32,
}

{% for family in epilogue.stages | map(attribute="op.family") | select | unique %}
{% include "lib/pointwise/" ~ family ~ ".wgsl" %}
{% endfor %}

{% if epilogue.terms %}
{% set reduction, concludes = launch.kernel.partials.reduction.op, false %}
{% include "reduce/tally.wgsl" %}
{% endif %}
{% set sample_rows = epilogue.result.rows // epilogue.result.shape[0] or 1 %}

alias Operands = array<vec4f, {{ epilogue.operands | length or 1 }}>;

// Apart from the rest, so that a kernel can have the loads of several vectors under way at once.
fn operands_at(row: u32, column: u32) -> Operands {
    return Operands(
{% for operand in epilogue.operands %}
        load_{{ operand.name }}(
{% if operand.terms is none %}
            row,
{% else %}
            0u{% for divisor, size, stride in operand.terms %} + row / {{ divisor }} % {{ size }} * {{ stride }}{% endfor %},
{% endif %}
            {{ 0 if operand.splat else "column" }},
        ){{ ".xxxx" if operand.splat }},
{% endfor %}
    );
}

fn position_at(row: u32, column: u32) -> Position {
    let sample = row / {{ sample_rows }};
    let twin = step_state.first_sample + min(sample, step_state.samples - 1);
    let index = (twin * {{ sample_rows }} + row % {{ sample_rows }}) * {{ epilogue.result.columns }} + column;
    return Position(sample < step_state.samples, index);
}

fn emit(row: u32, column: u32, value: vec4f) {
    emit_with(row, column, value, operands_at(row, column));
}

fn emit_with(row: u32, column: u32, value: vec4f, operands: Operands) {
{% for operand in epilogue.operands %}
    let {{ operand.name }} = operands[{{ loop.index0 }}];
{% endfor %}
{% for stage in epilogue.stages %}
    let {{ stage.name }} = {{ stage.op.function }}(
{% for operand in stage.operands %}
        {{ operand if operand is string else "vec4f(%s)" % (operand | literal) }},
{% endfor %}
{% for constant in stage.op.constants %}
        {{ constant | literal }},
{% endfor %}
{% if stage.op.positional %}
        position_at(row, column),
{% endif %}
    );
{% endfor %}
{% for name, value in epilogue.stores.items() %}
    store_{{ name }}(row, column, {{ value }});
{% endfor %}
{% if epilogue.terms %}
    tally = merge(tally, term_of(
{% for name, is_rounded in epilogue.terms %}
        {{ "nearest_f16(%s)" % name if is_rounded else name }},
{% endfor %}
        row < step_state.samples * {{ sample_rows }},
    ));
{% endif %}
}
