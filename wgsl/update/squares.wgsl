// Partial sums of the squares of several members' tensors. An invocation adds up to SQUARES vectors of one
// of them, a workgroup's width apart, and stores its own row of `sums`.

fn run(workgroup: u32, thread: u32) {
    var sum = vec4f();
{% for member in members %}
{% set n = loop.index0 %}
    {{ "else " if n }}if workgroup < {{ starts[n] + member.workgroups }} {
        let first = (workgroup - {{ starts[n] }}) * WORKGROUP_SIZE * SQUARES;
        let stop = min(first + WORKGROUP_SIZE * SQUARES, {{ member.vectors }});
        for (var index = first + thread; index < stop; index += WORKGROUP_SIZE) {
            let x = x_{{ n }}_at(index);
            sum += x * x;
        }
    }
{% endfor %}
    store_sums((FIRST_WORKGROUP + workgroup) * WORKGROUP_SIZE + thread, 0, sum);
}
