// The crate is a wasm module of its own, which web/src/core/grammar.ts fetches and calls.
#include "grammar/crate.h"
#include "js/value.h"

namespace flashmoon::grammar::crate {
namespace {

const js::Value& value_of(const Object& object) { return *static_cast<js::Value*>(object.get()); }

js::Value bridge() { return js::services()["grammar"]; }

}  // namespace

Async<> load() {
  const js::Value loading = bridge().call("load");
  co_await loading;
}

Object call(Operation operation, const Object& subject, std::span<const std::byte> input) {
  const js::Value callee = subject ? value_of(subject) : bridge();
  js::Value result = callee.call("call", static_cast<int>(operation), js::Value::view(input));
  return {new js::Value(std::move(result)), [](const js::Value* held) {
            held->call("release");
            delete held;
          }};
}

std::vector<std::uint32_t> words_of(const Object& bytes) {
  const js::Value view = value_of(bytes).call("bytes");
  std::vector<std::uint32_t> words(view["length"].integer() / sizeof(std::uint32_t));
  view.read_bytes(0, std::as_writable_bytes(std::span(words)));
  return words;
}

}  // namespace flashmoon::grammar::crate
