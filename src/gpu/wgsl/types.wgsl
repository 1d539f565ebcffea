// The storage types, each under the same names. Data is loaded as u32 and widened, so no shader
// needs `shader-f16`. A quad is four neighbouring elements.
//
// Single elements travel as the bits of their f32 value (i32 and booleans as themselves),
// because WGSL has no infinity that a shader could compare with.

const MINUS_INFINITY_BITS = 0xff800000u;

alias f32_Quad = vec4u;
const f32_PER_WORD = 1u;
fn f32_widen(quad: vec4u) -> vec4f { return bitcast<vec4f>(quad); }
fn f32_bits(quad: vec4u) -> vec4u { return quad; }
fn f32_narrow(values: vec4f) -> vec4u { return bitcast<vec4u>(values); }
fn f32_unpack(word: u32) -> u32 { return word; }
fn f32_pack(bits: u32) -> u32 { return bits; }

alias f16_Quad = vec2u;
const f16_PER_WORD = 2u;
fn f16_widen(quad: vec2u) -> vec4f {
  return vec4f(unpack2x16float(quad.x), unpack2x16float(quad.y));
}
fn f16_bits(quad: vec2u) -> vec4u {
  return vec4u(f16_unpack(quad.x), f16_unpack(quad.x >> 16u), f16_unpack(quad.y),
               f16_unpack(quad.y >> 16u));
}
fn f16_narrow(values: vec4f) -> vec2u {
  return vec2u(pack2x16float(values.xy), pack2x16float(values.zw));
}
fn f16_unpack(word: u32) -> u32 {
  let is_minus_infinity = (word & 0xffffu) == 0xfc00u;
  return select(bitcast<u32>(unpack2x16float(word).x), MINUS_INFINITY_BITS, is_minus_infinity);
}
fn f16_pack(bits: u32) -> u32 { return pack2x16float(vec2f(bitcast<f32>(bits), 0.0)); }

alias bf16_Quad = vec2u;
const bf16_PER_WORD = 2u;
fn bf16_widen(quad: vec2u) -> vec4f { return bitcast<vec4f>(bf16_bits(quad)); }
fn bf16_bits(quad: vec2u) -> vec4u {
  return vec4u(quad.x << 16u, quad.x & 0xffff0000u, quad.y << 16u, quad.y & 0xffff0000u);
}
fn bf16_narrow(values: vec4f) -> vec2u {
  let bits = bitcast<vec4u>(values);
  return vec2u(bf16_pack(bits.x) | (bf16_pack(bits.y) << 16u),
               bf16_pack(bits.z) | (bf16_pack(bits.w) << 16u));
}
fn bf16_unpack(word: u32) -> u32 { return word << 16u; }
fn bf16_pack(bits: u32) -> u32 {
  let nearest_even = (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
  return select(nearest_even, 0x7fc0u, (bits & 0x7fffffffu) > 0x7f800000u);
}

const i32_PER_WORD = 1u;
fn i32_unpack(word: u32) -> u32 { return word; }
fn i32_pack(bits: u32) -> u32 { return bits; }

// What is written must be whole numbers in its range.
alias i8_Quad = u32;
const i8_PER_WORD = 4u;
// NVIDIA converts extracted bytes and shifted ones in different units, so this keeps both busy.
fn i8_widen(quad: u32) -> vec4f {
  let bytes = i32(quad);
  return vec4f(vec4i((bytes << 24u) >> 24u, extractBits(bytes, 8u, 8u), extractBits(bytes, 16u, 8u),
                     bytes >> 24u));
}
fn i8_bits(quad: u32) -> vec4u { return bitcast<vec4u>(i8_widen(quad)); }
fn i8_narrow(values: vec4f) -> u32 {
  return dot(vec4u(vec4i(values)) & vec4u(0xffu), vec4u(1u, 0x100u, 0x10000u, 0x1000000u));
}
fn i8_unpack(word: u32) -> u32 { return i8_bits(word).x; }
fn i8_pack(bits: u32) -> u32 { return u32(i32(bitcast<f32>(bits))) & 0xffu; }

alias boolean_Quad = u32;
const boolean_PER_WORD = 4u;
fn boolean_widen(quad: u32) -> vec4f { return vec4f(boolean_bits(quad)); }
fn boolean_bits(quad: u32) -> vec4u {
  return (vec4u(quad) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(0xffu);
}
fn boolean_unpack(word: u32) -> u32 { return word & 0xffu; }

fn octet_dot(a: mat2x4f, b: mat2x4f) -> f32 { return dot(a[0], b[0]) + dot(a[1], b[1]); }

// Where a tensor of four axes lies in its binding, counted in the units that it is read in.
// Negative strides wrap round, as u32 arithmetic does.
struct Layout {
  strides: vec4u,
  @size(12) first: u32,
  width: u32,
}

fn row_start(tensor: Layout, a: u32, b: u32, c: u32) -> u32 {
  return tensor.first + a * tensor.strides.x + b * tensor.strides.y + c * tensor.strides.z;
}
