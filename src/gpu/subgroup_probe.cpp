#include "gpu/subgroup_probe.h"

#include "gpu_wgsl.h"

namespace flashmoon::gpu {

bool subgroups_are_consecutive(Driver& driver) {
  const int64_t threads = std::min<int64_t>(driver.limits().workgroup_threads, 256);
  const Handle pipeline =
      driver.create_pipeline(concat("const THREADS = ", threads, "u;\n", wgsl::subgroup_probe),
                             "subgroup probe", Trust::none);
  const Handle counter = driver.create_buffer(4, BufferUse::compute);
  const Handle readback = driver.create_buffer(4, BufferUse::readback);
  const BufferRange word{counter.get(), 0, 4};
  const Handle bind_group = driver.create_bind_group(pipeline.get(), {&word, 1});
  const std::array<Command, 2> commands{DispatchCommand{pipeline.get(), bind_group.get(), {}},
                                        CopyCommand{word, readback.get(), 0}};
  std::uint32_t right = 0;
  driver.read(driver.submit(commands), readback.get(), 0,
              std::as_writable_bytes(std::span(&right, 1)));
  return right == threads;
}

}  // namespace flashmoon::gpu
