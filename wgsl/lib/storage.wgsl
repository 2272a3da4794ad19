// How a vector of each scalar type lies in a buffer. With `wide`, it is moved as 64-bit words.

{% if wide %}
alias Stored_u32 = vec2<u64>;
alias Stored_f32 = vec2<u64>;

fn split_word(word: u64) -> vec2u { return vec2u(u32(word), u32(word >> 32)); }
fn joined_word(halves: vec2u) -> u64 { return u64(halves.x) | (u64(halves.y) << 32); }

fn decode_u32(stored: Stored_u32) -> vec4u { return vec4u(split_word(stored.x), split_word(stored.y)); }
fn decode_f32(stored: Stored_f32) -> vec4f { return bitcast<vec4f>(decode_u32(stored)); }
fn encode_f32(value: vec4f) -> Stored_f32 {
    let bits = bitcast<vec4u>(value);
    return Stored_f32(joined_word(bits.xy), joined_word(bits.zw));
}
{% else %}
alias Stored_u32 = vec4u;
alias Stored_f32 = vec4f;

fn decode_u32(stored: Stored_u32) -> vec4u { return stored; }
fn decode_f32(stored: Stored_f32) -> vec4f { return stored; }
fn encode_f32(value: vec4f) -> Stored_f32 { return value; }
{% endif %}

{% if "f16" in launch.bindings.values() | map(attribute="tensor.scalar") %}
// The nearest value that f16 holds, ties to even. Conversions alone truncate on DX12 and on AMD's drivers,
// and leave a value out of range undefined. Loss scaling has to see that overflow, so here it becomes NaN.
fn nearest_f16(value: vec4f) -> vec4f {
    const LARGEST_BITS = 0x477fe000u;
    let bits = bitcast<vec4u>(value);
    let rounded = (bits + 0xfff + ((bits >> vec4u(13)) & vec4u(1))) & vec4u(0xffffe000);
    return bitcast<vec4f>(select(rounded, vec4u(0x7fc00000), (bits & vec4u(0x7fffffff)) > vec4u(LARGEST_BITS)));
}

{% if "f16" in extensions %}
alias Stored_f16 = vec4h;

fn decode_f16(stored: Stored_f16) -> vec4f { return vec4f(stored); }
fn encode_f16(value: vec4f) -> Stored_f16 { return vec4h(nearest_f16(value)); }
{% else %}
// Packing needs no optional feature, unlike the f16 type.
alias Stored_f16 = {{ "u64" if wide else "vec2u" }};

fn decode_f16(stored: Stored_f16) -> vec4f {
    let words = {{ "split_word(stored)" if wide else "stored" }};
    return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn encode_f16(value: vec4f) -> Stored_f16 {
    let nearest = nearest_f16(value);
    let words = vec2u(pack2x16float(nearest.xy), pack2x16float(nearest.zw));
    return {{ "joined_word(words)" if wide else "words" }};
}
{% endif %}
{% endif %}
