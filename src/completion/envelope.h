// Writes a request's chunks and its response, as OpenAI does.
#pragma once

#include "completion/choice.h"
#include "completion/completion.h"
#include "completion/settings.h"

namespace flashmoon::completion {

class Envelope {
 public:
  /// The last two must outlive it.
  Envelope(Endpoint endpoint, std::string model_name, const Settings& settings,
           const Tokenizer& tokenizer);

  /// A choice's chunks: its role, if it is a chat's; what it adds; why it ended.
  std::string opening_chunk(std::size_t index) const;
  std::string chunk(std::size_t index, const Message& added) const;
  std::string closing_chunk(std::size_t index, const char* finish_reason) const;
  std::string usage_chunk(const Usage& usage) const;

  std::string response(const std::list<Choice>& choices, const Usage& usage) const;

 private:
  Json around(Json choices, bool is_chunk) const;
  std::string chunk_of(Json choice) const;
  /// `field` is "delta" or "message".
  Json choice_of(std::size_t index, const char* field, Json fields, const Message& message,
                 const char* finish_reason) const;

  Endpoint endpoint_;
  std::string id_;
  std::int64_t created_;
  std::string model_name_;
  const Settings& settings_;
  const Tokenizer& tokenizer_;
};

}  // namespace flashmoon::completion
