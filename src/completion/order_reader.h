// Turns requests into orders for one engine.
#pragma once

#include <mutex>

#include "completion/chat_format.h"
#include "completion/order.h"
#include "grammar/grammar.h"

namespace flashmoon::completion {

/// For any thread. Its orders refer to it.
class OrderReader {
 public:
  /// The model must outlive it.
  OrderReader(const llm::Blueprint& model, std::int64_t context);

  Async<Order> read(Endpoint endpoint, const Field& request);

 private:
  Async<> read_chat(const Field& request, Order& order);
  void read_prompts(const Field& request, Order& order) const;
  std::vector<Token> tokens_of(const Field& prompt) const;
  void check_length(const Field& source, std::span<const Token> prompt) const;
  Async<grammar::Vocabulary> vocabulary();

  const llm::Blueprint& model_;
  std::int64_t context_;
  /// A model without a template still continues texts.
  std::variant<ChatFormat, Error> format_;
  /// It is made for the first request that has a grammar.
  std::optional<grammar::Vocabulary> vocabulary_;
  std::mutex vocabulary_mutex_;
};

}  // namespace flashmoon::completion
