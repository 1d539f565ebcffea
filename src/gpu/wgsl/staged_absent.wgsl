// What kernels name of staged.wgsl, for an optional tensor that was not given.
var<private> NAME_factors: array<f32, NAME_ROUNDS>;
var<private> NAME_largest: array<f32, NAME_ROUNDS>;
fn NAME_fetch_block(task: Task, first: u32) {}
fn NAME_stage_block() {}
