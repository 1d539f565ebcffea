#include <cstdio>
#include <exception>
#include <new>

#include "commands.h"
#include "core/message.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

int run(int argc, char** argv) {
  CLI::App app("FlashAttention on any CPU and any GPU, and language models on top of it.",
               "flashmoon");
  app.set_version_flag("--version", FLASHMOON_VERSION);
  app.require_subcommand(1);
  add_chat(app);
  add_generate(app);
  add_tokenize(app);
  add_perplexity(app);
  add_verify(app);
  add_devices(app);
  add_demo(app);
  add_attend(app);
  CLI::App& bench = *app.add_subcommand("bench", "Measure speed")->require_subcommand(1);
  add_bench_attention(bench);
  add_bench_kernels(bench);
  add_bench_model(bench);
  add_bench_ceilings(bench);
  try {
    app.parse(argc, app.ensure_utf8(argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  require(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace flashmoon::cli

int main(int argc, char** argv) {
  try {
    return flashmoon::cli::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("flashmoon: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "flashmoon: %s\n", flashmoon::cli::printable(error.what()).c_str());
  }
  return 1;
}
