// Four threads ask the model in a folder about one text, and are answered together.
#include <flashmoon/chat.h>
#include <flashmoon/engine.h>

#include <cstdio>
#include <future>

int main(int argc, char** argv) try {
  using namespace flashmoon;
  if (argc != 2) throw Error("usage: example_engine MODEL_FOLDER");
  const Engine engine(Model(folder_files(argv[1]), {.device = gpu::Device::select("auto")}));

  std::string text = "Answer from this list.";
  for (int number = 1; number <= 20; ++number) {
    text += " " + std::to_string(number) + " squared is " + std::to_string(number * number) + ".";
  }
  const auto ask = [&](int number) {
    Chat chat(engine);
    chat.messages.push_back({"system", text});
    return chat.send("What is " + std::to_string(number) + " squared?", {.max_tokens = 20});
  };
  std::vector<std::future<Reply>> replies;
  for (const int number : {7, 12, 15, 19})
    replies.push_back(std::async(std::launch::async, ask, number));

  std::int64_t reused = 0;
  for (std::future<Reply>& pending : replies) {
    const Reply reply = pending.get();
    std::puts(reply.text.c_str());
    reused += reply.reused_tokens;
  }
  // The list was not read four times.
  return reused > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
