// Runs a test on each kind of matrix units: the GPU's, the CPU's, and a stand-in for AMX.
#pragma once

#include <hwy/targets.h>

#include "cpu/matrix_units.h"
#include "support/plain_tiles.h"
#include "support/support.h"

namespace flashmoon::test {

struct Units {
  std::string name;
  /// Null for the GPU's.
  const cpu::MatrixUnits* on_cpu = nullptr;
  /// The Highway target for the rest of a kernel; 0 is the best.
  int64_t simd_target = 0;
};

inline void PrintTo(const Units& units, std::ostream* stream) {  // NOLINT: GoogleTest's name
  *stream << units.name;
}

inline std::vector<Units> all_units() {
  std::vector<Units> all{{"gpu"}};
  for (const cpu::MatrixUnits& units : cpu::available_matrix_units()) {
    std::ranges::replace(all.emplace_back(Units{units.name, &units}).name, ' ', '_');
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    all.push_back({std::string("plain_tiles_") + hwy::TargetName(target), &kPlainTiles, target});
  }
  return all;
}

class UnitsTest : public testing::TestWithParam<Units> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam().simd_target);
    cpu::choose_matrix_units(GetParam().on_cpu);
    if (on_gpu()) {
      REQUIRE_MATRIX_UNITS();
    }
  }
  void TearDown() override {
    hwy::SetSupportedTargetsForTest(0);
    cpu::choose_matrix_units(usual_);
  }

  static bool on_gpu() { return GetParam().on_cpu == nullptr; }
  static bool on_software_gpu() {
    return on_gpu() && device_with_matrix_units()->info().kind == gpu::AdapterKind::software;
  }

  /// What the units take.
  static DType operand_type() { return on_gpu() ? DType::f16 : DType::bf16; }
  /// Rounding moves a value by at most this share: a GPU may round either way, a CPU to the
  /// nearest.
  static double rounding() { return on_gpu() ? 0x1p-10 : 0x1p-8; }
  /// The same for a value of this type. A GPU scales a bf16 into f16's range, so it loses nothing.
  static double rounding_of(DType dtype) {
    return dtype == DType::bf16 || dtype == operand_type() ? 0 : rounding();
  }

 private:
  const cpu::MatrixUnits* usual_ = cpu::matrix_units();
};

}  // namespace flashmoon::test
