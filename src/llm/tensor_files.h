// The safetensors files of a model, and where each tensor lies in them. Only headers are read.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "llm/checkpoint.h"

namespace flashmoon::llm {

class TensorFiles {
 public:
  /// Takes a tensor's name. None wants all.
  using Wanted = std::function<bool(std::string_view)>;

  /// The file or the index that is `named`. With no name: model.safetensors, or else
  /// model.safetensors.index.json. A shard is left alone if the index puts no `wanted` tensor in
  /// it.
  static Async<TensorFiles> open(const Sources& files, const std::string& named,
                                 Wanted wanted = nullptr);

  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return holders_.contains(name); }

  /// Throws if the tensor is absent, holds no floats or has another shape.
  StoredTensor find(const std::string& name, const Shape& shape) const;

 private:
  struct Shard;

  /// For messages.
  std::string description_;
  /// By tensor. As in transformers, an index only names the files: their headers say what they
  /// hold, and of two copies of a tensor the one in the later file counts.
  std::map<std::string, std::shared_ptr<const Shard>> holders_;
};

}  // namespace flashmoon::llm
