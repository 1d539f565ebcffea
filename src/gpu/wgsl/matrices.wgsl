// What kernels on matrix units share. A subgroup holds matrices of SIDE x SIDE in its registers, and
// multiplies f16 ones into f32 sums. Its threads cannot reach the elements, so those come and go
// through `halves` and `floats`, whose sizes the kernel defines.

alias Halves = vec4<f16>;

const SIDE_QUADS = SIDE / 4u;
const LARGEST_HALF = 65504.0;

var<workgroup> halves: array<Halves, HALVES>;
var<workgroup> floats: array<vec4f, FLOATS>;

fn subgroup_index() -> u32 { return thread / SUBGROUP; }
fn subgroup_lane() -> u32 { return thread % SUBGROUP; }

// An octet times a factor, and its largest magnitude before that.
struct Narrowed {
  first: Halves,
  second: Halves,
  magnitude: f32,
}

fn narrowed(values: mat2x4f, factor: f32) -> Narrowed {
  return Narrowed(Halves(values[0] * factor), Halves(values[1] * factor), magnitude_of(values));
}

fn set_halves(quad: u32, octet: Narrowed) {
  halves[quad] = octet.first;
  halves[quad + 1u] = octet.second;
}
