// Matrix units that do not work are found out, and the plain kernels take their place.
#include "flashmoon/gpu_attention.h"
#include "flashmoon/ops.h"
#include "gpu/state.h"
#include "support/forwarding_driver.h"
#include "support/support.h"

namespace flashmoon::test {
namespace {

/// Passes for hardware, and compiles each product of matrices as something else.
class MiscompilingDriver : public ForwardingDriver {
 public:
  MiscompilingDriver(gpu::Driver& real, std::string product)
      : ForwardingDriver(real), product_(std::move(product)) {}

  gpu::AdapterInfo info() const override {
    return {"Stand-in", "", "", gpu::AdapterKind::discrete};
  }

  gpu::Handle create_pipeline(std::string_view wgsl, std::string_view label,
                              gpu::Trust trust) override {
    constexpr std::string_view kProduct = "coopMultiplyAdd(left, right, sums)";
    std::string text(wgsl);
    if (const auto at = text.find(kProduct); at != std::string::npos) {
      text.replace(at, kProduct.size(), product_);
    }
    return ForwardingDriver::create_pipeline(text, label, trust);
  }

 private:
  std::string product_;
};

class BrokenMatrixUnits : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_MATRIX_UNITS(); }

  gpu::Device open(const char* product) {
    real_ = gpu::implementation.open_driver(0, {});
    return gpu::detail::make_device(
        std::make_unique<MiscompilingDriver>(*real_, product),
        {.on_warning = [this](std::string_view warning) { warnings_.emplace_back(warning); }});
  }

  static bool is_attention_exact(const gpu::Device& device) {
    const Tensor x = random_tensor(DType::f32, {1, 1, 40, 8}, 1);
    const Tensor out = attention(device, x, x, x, {.precision = Precision::fast});
    return max_error(out, reference::attention(x, x, x)) < 1e-5;
  }

  static bool is_linear_exact(const gpu::Device& device) {
    const Tensor x = random_tensor(DType::f32, {12, 12}, 1);
    Tensor expected(DType::f32, {12, 12});
    ops::run_reference(ops::Linear{expected.view(), x.view(), {x.view()}});
    const gpu::TensorView out = device.alloc(DType::f32, {12, 12});
    gpu::Pass pass;
    pass.dispatch(ops::prepare(device, ops::Linear{.out = out,
                                                   .x = device.upload(x),
                                                   .weight = {device.upload(x)},
                                                   .precision = Precision::fast}));
    device.submit(pass);
    return max_error(device.download(out), expected) < 1e-5;
  }

  std::unique_ptr<gpu::Driver> real_;
  std::vector<std::string> warnings_;
};

TEST_F(BrokenMatrixUnits, ThatGiveWrongSumsAreGivenUpForEveryKernelWithOneWarning) {
  const gpu::Device device = open("coopMultiplyAdd(left, right, Sums())");
  EXPECT_TRUE(is_attention_exact(device));
  EXPECT_TRUE(is_linear_exact(device));
  EXPECT_THAT(warnings_, testing::ElementsAre(testing::HasSubstr("attention failed: its results")));
}

TEST_F(BrokenMatrixUnits, AreTriedUnaskedOnlyFor16BitTensorsOnHardware) {
  const gpu::Device device = open("unheard_of(left, right, sums)");
  const Tensor wide = random_tensor(DType::f32, {1, 1, 40, 8}, 1);
  const Tensor narrow = convert(wide, DType::f16);
  attention(device, wide, narrow, narrow);
  attention(device, narrow, narrow, narrow, {.precision = Precision::exact});
  EXPECT_THAT(warnings_, testing::IsEmpty());
  attention(device, narrow, narrow, narrow);
  EXPECT_EQ(warnings_.size(), 1U);
}

TEST_F(BrokenMatrixUnits, ThatDoNotCompileAreGivenUp) {
  EXPECT_TRUE(is_linear_exact(open("unheard_of(left, right, sums)")));
  EXPECT_THAT(warnings_, testing::ElementsAre(testing::HasSubstr("GEMM failed: WebGPU error")));
}

}  // namespace
}  // namespace flashmoon::test
