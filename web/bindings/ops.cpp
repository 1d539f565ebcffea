// The exports behind web/src/kernels.ts.
#include "exports.h"
#include "gpu/js_driver.h"
#include "ops/gpu/kernels.h"
#include "sampling.h"
#include "tensors.h"
#include "threads.h"

namespace flashmoon::web {
namespace {

using js::Value;

template <class Tensors>
class OpReader {
 public:
  explicit OpReader(Tensors& tensors) : tensors_(tensors) {}

  ops::Op read(const Argument& op) {
    const auto name = op["op"].as<std::string>();
    if (name == "embed") {
      op.allow_only({"op", "out", "table", "tokens", "length", "positions"});
      return ops::Embed{out(op["out"]), weight(op["table"]), in(op["tokens"]),
                        maybe_in(op["length"]), maybe_in(op["positions"])};
    }
    if (name == "linear") {
      op.allow_only(
          {"op", "out", "x", "weight", "bias", "norm", "gate", "accumulate", "precision"});
      return ops::Linear{out(op["out"]),
                         in(op["x"]),
                         weight(op["weight"]),
                         maybe_in(op["bias"]),
                         maybe_norm(op["norm"]),
                         op["gate"] ? weight(op["gate"]) : ops::Weight(),
                         op["accumulate"].optional<bool>().value_or(false),
                         precision_of(op["precision"])};
    }
    if (name == "rmsNorm") {
      op.allow_only({"op", "out", "x", "norm", "residual"});
      return ops::RmsNorm{out(op["out"]), in(op["x"]), norm(op["norm"]), maybe_out(op["residual"])};
    }
    if (name == "rope") {
      op.allow_only(
          {"op", "out", "x", "rotations", "length", "norm", "cache", "positions", "cacheRows"});
      return ops::Rope{out(op["out"]),
                       in(op["x"]),
                       in(op["rotations"]),
                       maybe_in(op["length"]),
                       maybe_norm(op["norm"]),
                       maybe_cache(op["cache"]),
                       maybe_in(op["positions"]),
                       maybe_in(op["cacheRows"])};
    }
    if (name == "siluMultiply") {
      op.allow_only({"op", "out", "gate", "up"});
      return ops::SiluMultiply{out(op["out"]), in(op["gate"]), in(op["up"])};
    }
    if (name == "add" || name == "argmax") {
      op.allow_only({"op", "out", "x"});
      if (name == "add") return ops::Add{out(op["out"]), in(op["x"])};
      return ops::Argmax{out(op["out"]), in(op["x"])};
    }
    if (name == "sample") {
      op.allow_only({"op", "tokens", "logits", "length", "logprob", "allowed", "temperature",
                     "topK", "topP", "minP", "repetitionPenalty", "presencePenalty",
                     "frequencyPenalty", "replyStart", "seed"});
      // Here top-k alone does not turn sampling on.
      llm::SamplingChoices sampling = read_sampling(op);
      sampling.temperature = sampling.temperature.value_or(0);
      return ops::Sample{out(op["tokens"]),
                         in(op["logits"]),
                         sampling.over({}),
                         maybe_in(op["length"]),
                         maybe_out(op["logprob"]),
                         maybe_in(op["allowed"]),
                         op["replyStart"].optional<int>().value_or(0)};
    }
    op["op"].refuse(
        "'embed', 'linear', 'rmsNorm', 'rope', 'siluMultiply', 'add', 'argmax' or 'sample'");
  }

 private:
  ops::Operand in(const Argument& tensor) { return tensors_.input(tensor); }
  ops::Operand out(const Argument& tensor) { return tensors_.updated(tensor); }

  std::optional<ops::Operand> maybe_in(const Argument& tensor) {
    return tensor ? std::optional(in(tensor)) : std::nullopt;
  }

  std::optional<ops::Operand> maybe_out(const Argument& tensor) {
    return tensor ? std::optional(out(tensor)) : std::nullopt;
  }

  /// One tensor, or an array of them.
  ops::Weight weight(const Argument& given) {
    if (!given["length"]) return {in(given)};
    ops::Weight parts;
    for (const Argument& part : given.items()) parts.push_back(in(part));
    return parts;
  }

  ops::Norm norm(const Argument& given) {
    given.allow_only({"weight", "epsilon"});
    ops::Norm result{in(given["weight"])};
    given["epsilon"].read_into(result.epsilon);
    return result;
  }

  std::optional<ops::Norm> maybe_norm(const Argument& given) {
    return given ? std::optional(norm(given)) : std::nullopt;
  }

  std::optional<ops::Rope::Cache> maybe_cache(const Argument& given) {
    if (!given) return std::nullopt;
    given.allow_only({"keys", "values", "keyNorm"});
    return ops::Rope::Cache{out(given["keys"]), out(given["values"]), maybe_norm(given["keyNorm"])};
  }

  Tensors& tensors_;
};

}  // namespace

FLASHMOON_EXPORT(run_op) {
  HostTensors tensors;
  const ops::Op op = OpReader(tensors).read(request["op"]);
  ops::run(op, co_await threads_for(request["threads"], tensors.bytes()));
  tensors.write_back();
  co_return Value();
}

FLASHMOON_EXPORT(run_reference_op) {
  HostTensors tensors;
  ops::run_reference(OpReader(tensors).read(request["op"]));
  tensors.write_back();
  co_return Value();
}

FLASHMOON_EXPORT(check_matrix_units) {
  co_await ops::check_matrix_units(*kept<gpu::Device>(request["device"]));
  co_return Value();
}

FLASHMOON_EXPORT(prepare_op) {
  const gpu::Device device = *kept<gpu::Device>(request["device"]);
  ResidentTensors tensors(device);
  co_return gpu::to_js(ops::prepare(device, OpReader(tensors).read(request["op"])));
}

FLASHMOON_EXPORT(rotation_table) {
  std::vector<double> frequencies;
  for (const Argument& item : request["frequencies"].items()) {
    frequencies.push_back(item.as<double>());
  }
  const Tensor table = ops::rotation_table(frequencies, request["positions"].as<std::int64_t>(),
                                           request["factor"].as<double>());
  const Argument result = new_tensor(table.dtype(), table.shape());
  result["data"].value.write_bytes(0, table.bytes());
  co_return result.value;
}

}  // namespace flashmoon::web
