#include "gpu/shader_text.h"

#include <array>
#include <bit>

namespace flashmoon::gpu {

void ShaderText::add(std::vector<std::string_view> fragments, std::vector<Filling> fillings) {
  const auto add_address = [this](std::string_view literal) {
    const auto bytes = std::bit_cast<std::array<char, sizeof(void*)>>(literal.data());
    key_.append(bytes.data(), bytes.size());
  };
  for (const std::string_view fragment : fragments) add_address(fragment);
  for (const auto& [placeholder, value] : fillings) {
    add_address(placeholder);
    key_.append(value).push_back('\0');
  }
  passages_.push_back({std::move(fragments), std::move(fillings)});
}

std::string ShaderText::joined() const {
  std::string whole;
  for (const auto& [fragments, fillings] : passages_) {
    std::string text;
    for (const std::string_view fragment : fragments) text += fragment;
    for (const auto& [placeholder, value] : fillings) {
      for (std::size_t at = text.find(placeholder); at != std::string::npos;
           at = text.find(placeholder, at + value.size())) {
        text.replace(at, placeholder.size(), value);
      }
    }
    whole.append(text).push_back('\n');
  }
  return whole;
}

}  // namespace flashmoon::gpu
