// Compares a network with what transformers generated from a tiny checkpoint.
#pragma once

#include "networks.h"

namespace flashmoon::test {

/// Returns the worst error of a log-probability.
inline double expect_tokens_of_transformers(const llm::Network& network, const std::string& name,
                                            double tolerance = 2e-4) {
  double worst = 0;
  llm::Runner runner(network, {.kv = DType::f32});
  for (const io::Json& expected : read_json(golden(name) / "expected.json")) {
    const auto ids = expected["ids"].get<std::vector<Token>>();
    const std::vector<llm::Chosen> reply =
        run_alone(runner, {expected["prompt_ids"].get<std::vector<Token>>(),
                           {.repetition_penalty = expected["repetition_penalty"]},
                           std::ssize(ids)});
    EXPECT_EQ(ids_of(reply), ids) << name;
    for (std::size_t i = 0; i < ids.size() && reply[i].token == ids[i]; ++i) {
      const double error = std::abs(reply[i].logprob - expected["logprobs"][i].get<double>());
      EXPECT_LT(error, tolerance) << name << ", token " << i;
      worst = std::max(worst, error);
    }
  }
  return worst;
}

}  // namespace flashmoon::test
