// K and V for the kernels that read them by quads.

fn key_quad(task: Task, key: u32, quad: u32) -> vec4f {
  let place = key_place(task, key);
  return k_quad(key_start(task, place), quad) * key_scale(task, place, quad);
}

fn value_quad(task: Task, key: u32, quad: u32) -> vec4f {
  let place = key_place(task, key);
  return v_quad(value_start(task, place), quad) * value_scale(task, place, quad);
}
