// Tensors from numbers, and numbers from tensors, in any host and without the package's help.

/** The 16-bit types, by the bits of their fractions. */
const FRACTION_BITS = { f16: 10, bf16: 7 };
const ARRAYS = {
  f32: Float32Array,
  f64: Float64Array,
  i32: Int32Array,
  i64: BigInt64Array,
  i8: Int8Array,
  bool: Uint8Array,
  f16: Uint16Array,
  bf16: Uint16Array,
};

function decodeHalf(bits, dtype) {
  const one = 2 ** FRACTION_BITS[dtype];
  const top = 0x8000 / one - 1;
  const [exponent, fraction] = [Math.floor((bits & 0x7fff) / one), (bits % one) / one];
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === top) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - (top >> 1));
}

/** Rounds toward zero, by bisection: a magnitude grows with its bits. */
function encodeHalf(value, dtype) {
  if (Number.isNaN(value)) return 0x7fff;
  let bits = 0;
  for (let bit = 0x4000; bit > 0; bit >>= 1) {
    if (decodeHalf(bits | bit, dtype) <= Math.abs(value)) bits |= bit;
  }
  return value < 0 ? bits | 0x8000 : bits;
}

export const sizeOf = (shape) => shape.reduce((product, size) => product * size, 1);
export const stridesOf = ({ shape, strides }) =>
  strides ?? shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
export const counting = (length, first = 0) => Array.from({ length }, (_, i) => first + i);

/** How far rounding to the type may move a number, as a share of it. */
export const lastPlace = (dtype) => 2 ** -(FRACTION_BITS[dtype] ?? 23);

/** `values` is a list, a function of the index, or one number for all. */
export function tensor(shape, values = 0, dtype = 'f32') {
  const data = new ARRAYS[dtype](sizeOf(shape));
  const encode = dtype in FRACTION_BITS ? encodeHalf : dtype === 'i64' ? BigInt : Number;
  if (typeof values === 'number') data.fill(encode(values, dtype));
  else data.forEach((_, i) => (data[i] = encode(values.call ? values(i) : values[i], dtype)));
  return { data, shape, dtype };
}

/** Gives a function that draws from [0, 1). */
export function generator(seed) {
  let state = 1 + (((seed + 1) * 2654435761) % 2147483646);
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

export function random(shape, seed, dtype) {
  const draw = generator(seed);
  return tensor(shape, () => 4 * draw() - 2, dtype);
}

/** Where each element is in `data`, in row-major order. */
export function placesOf(view) {
  return stridesOf(view).reduce(
    (places, stride, axis) =>
      places.flatMap((place) => counting(view.shape[axis]).map((i) => place + i * stride)),
    [(view.byteOffset ?? 0) / view.data.BYTES_PER_ELEMENT],
  );
}

/** In row-major order. */
export function valuesOf(view) {
  const decode = view.data instanceof Uint16Array ? decodeHalf : Number;
  return placesOf(view).map((place) => decode(view.data[place], view.dtype));
}

/** The entries from `begin` to `end` of an axis, in the same data. */
export function slice(view, axis, begin, end) {
  const strides = stridesOf(view);
  const byteOffset = (view.byteOffset ?? 0) + begin * strides[axis] * view.data.BYTES_PER_ELEMENT;
  return { ...view, shape: view.shape.with(axis, end - begin), strides, byteOffset };
}

export function transpose(view, a, b) {
  const exchanged = (list) => list.with(a, list[b]).with(b, list[a]);
  return { ...view, shape: exchanged(view.shape), strides: exchanged(stridesOf(view)) };
}

export function reverse(view, axis) {
  const last = slice(view, axis, view.shape[axis] - 1, view.shape[axis]);
  return { ...last, shape: view.shape, strides: last.strides.with(axis, -last.strides[axis]) };
}
