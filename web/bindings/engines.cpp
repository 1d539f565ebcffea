#include "engines.h"

#include <map>

#include "exports.h"
#include "tensors.h"

namespace flashmoon::web {
namespace {

/// The value whose name is given; the first if none is.
template <class T>
T chosen(const Argument& given, std::initializer_list<std::pair<std::string_view, T>> values,
         std::string_view names) {
  for (const auto& [name, value] : values) {
    if (!given || given.as<std::string>() == name) return value;
  }
  given.refuse(names);
}

}  // namespace

std::shared_ptr<Engine> engine_for(const Argument& request) {
  const Argument given = request["options"];
  given.allow_only({"kv", "context", "precision", "speculate"});
  using enum Speculation;
  const EngineOptions options{
      chosen<DType>(given["kv"], {{"f16", DType::f16}, {"f32", DType::f32}, {"q8", DType::q8}},
                    "'f16', 'f32' or 'q8'"),
      given["context"].optional<std::int64_t>().value_or(0), precision_of(given["precision"]),
      chosen<Speculation>(given["speculate"], {{"auto", automatic}, {"on", on}, {"off", off}},
                          "'auto', 'on' or 'off'")};
  const std::tuple key(request["model"].as<int>(), options.kv, options.context, options.precision,
                       options.speculate);

  static std::map<std::remove_const_t<decltype(key)>, std::weak_ptr<Engine>> engines;
  std::erase_if(engines, [](const auto& entry) { return entry.second.expired(); });
  if (const auto found = engines.find(key); found != engines.end()) return found->second.lock();
  auto engine = std::make_shared<Engine>(*kept<Model>(request["model"]), options);
  engines[key] = engine;
  return engine;
}

}  // namespace flashmoon::web
