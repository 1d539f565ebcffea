// The tiny checkpoints of tools/make_model_golden.py, and copies of them to alter.
#pragma once

#include "flashmoon/chat.h"
#include "io/json.h"
#include "io/safetensors.h"
#include "support/support.h"

namespace flashmoon::test {

inline std::filesystem::path golden(const std::string& name) {
  return "tests/model/golden/" + name;
}

inline io::Json read_json(const std::filesystem::path& path) {
  return io::Json::parse(std::ifstream(path));
}

inline GenerateOptions greedy(int64_t max_tokens) {
  return {.sampling = Sampling{}, .max_tokens = max_tokens, .logprobs = true};
}

class ModelCopy : public TemporaryFolder {
 public:
  explicit ModelCopy(const std::string& name) { std::filesystem::copy(golden(name), path()); }

  /// A null removes a key.
  const ModelCopy& patch(const std::string& file, const std::string& changes) const {
    io::Json json = read_json(path() / file);
    json.merge_patch(io::Json::parse(changes));
    write(file, json.dump());
    return *this;
  }

  Model load(const ModelOptions& options = {}) const {
    return Model(folder_files(path()), options);
  }
};

/// A copy with its tensors in f32, to alter and save.
class TensorCopy : public ModelCopy {
 public:
  explicit TensorCopy(const std::string& name) : ModelCopy(name) {
    const io::SafetensorsFile file(golden(name) / "model.safetensors");
    for (const std::string& tensor : file.header().names()) {
      tensors.emplace(tensor, convert(file.at(tensor), DType::f32));
    }
  }

  const ModelCopy& save() const {
    io::write_safetensors(path() / "model.safetensors", {tensors.begin(), tensors.end()});
    return *this;
  }

  std::map<std::string, Tensor> tensors;
};

}  // namespace flashmoon::test
