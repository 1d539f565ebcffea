// Writes each of the library's shaders that a test compiles into SHADER_FOLDER, so that
// web/tests/shaders.test.js can give the same ones to Dawn. The linker's --wrap leads the calls
// here.
#include <webgpu.h>

#include <filesystem>
#include <fstream>
#include <string>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" decltype(wgpuDeviceCreateShaderModule) __real_wgpuDeviceCreateShaderModule;

extern "C" WGPUShaderModule __wrap_wgpuDeviceCreateShaderModule(
    WGPUDevice device, const WGPUShaderModuleDescriptor* descriptor) {
  const auto& [data, length] =
      reinterpret_cast<const WGPUShaderSourceWGSL*>(descriptor->nextInChain)->code;
  const std::string_view wgsl(data, length);
  if (wgsl.find("struct Params {") != std::string_view::npos) {
    const std::filesystem::path folder = SHADER_FOLDER;
    std::filesystem::create_directories(folder);
    std::ofstream(folder / (std::to_string(std::hash<std::string_view>()(wgsl)) + ".wgsl")) << wgsl;
  }
  return __real_wgpuDeviceCreateShaderModule(device, descriptor);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
