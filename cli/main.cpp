#include <cstdio>
#include <exception>
#include <new>

#include "command_line.h"
#include "commands.h"
#include "os/os.h"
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
  add_serve(app);
  add_tokenize(app);
  add_perplexity(app);
  add_verify(app);
  add_pull(app);
  add_models(app);
  add_remove(app);
  add_devices(app);
  add_demo(app);
  add_attend(app);
  CLI::App& bench = *app.add_subcommand("bench", "Measure speed")->require_subcommand(1);
  add_bench_attention(bench);
  add_bench_kernels(bench);
  add_bench_model(bench);
  add_bench_engine(bench);
  add_bench_ceilings(bench);
  add_bench_layouts(bench);
  const int status = run_command_line(app, argc, argv);
  flush_output();
  return status;
}

}  // namespace
}  // namespace flashmoon::cli

int main(int argc, char** argv) {
  flashmoon::os::reserve_standard_streams();
  try {
    return flashmoon::cli::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("flashmoon: out of memory\n", stderr);
  } catch (const std::exception& error) {
    flashmoon::cli::complain(error.what());
  }
  return 1;
}
