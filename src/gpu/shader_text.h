// The fragments of a shader, in order. A model asks for the same few shaders hundreds of times, so
// they are looked up by a short key, and only joined when they have to be compiled.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flashmoon::gpu {

class ShaderText {
 public:
  /// A word in capitals, such as NAME, and what stands in for it.
  struct Filling {
    std::string_view placeholder;
    std::string value;
  };

  /// Fragments and placeholders must be string literals: their addresses go into the key.
  void add(std::vector<std::string_view> fragments, std::vector<Filling> fillings = {});

  /// Equal keys mean equal texts. It is no text itself.
  const std::string& key() const { return key_; }
  std::string joined() const;

 private:
  struct Passage {
    std::vector<std::string_view> fragments;
    std::vector<Filling> fillings;
  };

  std::vector<Passage> passages_;
  std::string key_;
};

}  // namespace flashmoon::gpu
