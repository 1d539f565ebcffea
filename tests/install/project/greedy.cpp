// greedy MODEL COUNT TOKEN...: prints the tokens that the model adds to these.
#include <flashmoon/hub.h>
#include <flashmoon/model.h>

#include <cstdio>
#include <filesystem>

int main(int argc, char** argv) try {
  using namespace flashmoon;
  if (argc < 4) throw Error("usage: greedy MODEL COUNT TOKEN...");
  std::vector<Token> prompt;
  for (int index = 3; index < argc; ++index) prompt.push_back(std::stoi(argv[index]));

  const Model model(std::filesystem::exists(argv[1]) ? folder_files(argv[1]) : hub_files(argv[1]));
  const GenerateOptions options{.sampling = Sampling{.temperature = 0},
                                .max_tokens = std::stoi(argv[2])};
  for (const Token token : Sequence(model, {.kv = DType::f32}).generate(prompt, options).ids) {
    std::printf("%d\n", token);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
