// Writes each of the library's shaders that a test compiles into SHADER_FOLDER, so that
// web/tests/shaders.test.js can give the same ones to Dawn. The linker's --wrap leads the calls
// here.
#include <filesystem>
#include <fstream>
#include <string>

#include "gpu/wgpu_crate.h"

namespace flashmoon::gpu::crate {

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" decltype(flashmoon_wgpu_create_pipeline) __real_flashmoon_wgpu_create_pipeline;

extern "C" void* __wrap_flashmoon_wgpu_create_pipeline(Reporter reporter, void* gpu, Text text,
                                                       bool is_trusted) {
  const std::string_view wgsl(text.data, text.size);
  if (wgsl.find("struct Params {") != std::string_view::npos) {
    const std::filesystem::path folder = SHADER_FOLDER;
    std::filesystem::create_directories(folder);
    std::ofstream(folder / (std::to_string(std::hash<std::string_view>()(wgsl)) + ".wgsl")) << wgsl;
  }
  return __real_flashmoon_wgpu_create_pipeline(reporter, gpu, text, is_trusted);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace flashmoon::gpu::crate
