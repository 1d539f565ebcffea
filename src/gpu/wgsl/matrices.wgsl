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

fn set_halves(quad: u32, values: mat2x4f) {
  halves[quad] = Halves(values[0]);
  halves[quad + 1u] = Halves(values[1]);
}
