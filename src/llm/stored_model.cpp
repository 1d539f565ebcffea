#include "llm/stored_model.h"

#include "io/diagnosis.h"
#include "llm/families/family.h"
#include "llm/gguf_checkpoint.h"
#include "llm/gguf_config.h"
#include "llm/safetensors_checkpoint.h"

namespace flashmoon::llm {
namespace {

/// If there is an adapter in its place, the error says so.
Async<std::string> read_config_json(const Sources& files) {
  std::exception_ptr missing;
  try {
    co_return co_await read_text(files, "config.json");
  } catch (const MissingFile&) {
    missing = std::current_exception();
  }
  const std::optional<std::string> adapter = co_await read_optional_text(files, kAdapterConfig);
  if (!adapter) std::rethrow_exception(missing);
  const Fields fields = Fields::parse(*adapter, kAdapterConfig);
  fail("there is ", kAdapterConfig,
       " but no config.json: this is not a model, but a LoRA or other adapter for ",
       io::excerpt(fields.text("base_model_name_or_path", "one")), ". ", kMergeIt);
}

class TransformersModel final : public StoredModel {
 public:
  TransformersModel(Sources files, Fields fields, Warn warn)
      : files_(std::move(files)), fields_(std::move(fields)), warn_(std::move(warn)) {
    config_ = parse_config(fields_);
  }

  Checkpoint expected_tensors() const override {
    return {[](const std::string& /*name*/, const Shape& shape) {
      return StoredTensor{nullptr, 0, DType::bf16, shape};
    }};
  }

  Async<GenerationDefaults> generation_defaults() const override {
    const char* name = "generation_config.json";
    const std::optional<std::string> json = co_await read_optional_text(files_, name);
    const auto generation = json ? std::optional(Fields::parse(*json, name)) : std::nullopt;
    co_return parse_generation_defaults(config_, fields_, generation, warn_);
  }

  Async<TokenizerFiles> texts() const override { return TokenizerFiles::open(files_, warn_); }
  Async<Checkpoint> tensors() override { return open_safetensors(files_, config_, warn_); }

 private:
  Sources files_;
  Fields fields_;
  Warn warn_;
};

class GgufModel final : public StoredModel {
 public:
  GgufModel(std::shared_ptr<const GgufSet> set, Warn warn)
      : set_(std::move(set)), warn_(std::move(warn)) {
    config_ = parse_gguf_config(*set_);
    checkpoint_ = open_gguf_checkpoint(set_, config_);
  }

  Checkpoint expected_tensors() const override { return checkpoint_; }

  Async<GenerationDefaults> generation_defaults() const override {
    co_return parse_generation_defaults(config_, restate_generation(set_->front()), {}, warn_);
  }

  Async<TokenizerFiles> texts() const override {
    co_return TokenizerFiles::of_gguf(set_->front().header.metadata(), warn_);
  }

  Async<Checkpoint> tensors() override {
    co_await read_rope_divisors(*set_, checkpoint_, config_);
    co_return checkpoint_;
  }

 private:
  std::shared_ptr<const GgufSet> set_;
  Warn warn_;
  Checkpoint checkpoint_;
};

}  // namespace

Async<std::shared_ptr<StoredModel>> StoredModel::open(const Sources& files, const Warn& warn) {
  if (const std::shared_ptr<const GgufSet> set = co_await open_gguf_set(files)) {
    co_return std::make_shared<GgufModel>(set, warn);
  }
  const std::string json = co_await read_config_json(files);
  co_return std::make_shared<TransformersModel>(files, text_fields(json), warn);
}

}  // namespace flashmoon::llm
