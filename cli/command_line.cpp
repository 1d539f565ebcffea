#include "command_line.h"

#include "core/message.h"
#include "io/numbers.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

/// No real argument holds a NUL, so one at the end can keep CLI11 from interpreting it.
constexpr char kShield = '\0';

/// CLI11 halves [[1122]], ends a subcommand at ++, and gives `--name=` the next argument.
std::string shielded(std::string argument) {
  const bool empty_value = argument.starts_with("--") && argument.find('=') == argument.size() - 1;
  if (argument.ends_with("]]") || argument == "++" || empty_value) argument += kShield;
  return argument;
}

std::string unshielded(std::string value) {
  std::erase(value, kShield);
  return value;
}

bool has_check(CLI::Option& option) {
  try {
    return option.get_validator(0) != nullptr;
  } catch (const CLI::OptionNotFound&) {
    return false;
  }
}

void read_numbers_strictly(CLI::Option& option) {
  const std::string type = option.get_type_name().substr(0, option.get_type_name().find(':'));
  if (type != "INT" && type != "UINT" && type != "FLOAT") return;
  const auto plain = type == "FLOAT" ? io::plain_real_number : io::plain_whole_number;
  option.transform(
      [plain, name = option.get_name(), checked = has_check(option)](const std::string& text) {
        try {
          // An empty value, as from an unset variable, means the default.
          return text.empty() ? text : plain(name, text);
        } catch (const Error& error) {
          // These are the two statuses that CLI11 itself gives to what is no number.
          using enum CLI::ExitCodes;
          throw CLI::ConversionError(error.what(), checked ? ValidationError : ConversionError);
        }
      });
}

void prepare_options(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    read_numbers_strictly(*option);
    // The last one added runs first. `--flag=` is the same as `--flag`.
    option->transform([is_flag = option->get_expected_max() == 0](const std::string& text) {
      return is_flag && text == std::string{kShield} ? "true" : unshielded(text);
    });
  }
  for (CLI::App* below : command.get_subcommands({})) prepare_options(*below);
}

std::string explain(const CLI::App* command, const CLI::Error& error) {
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  std::string message = error.what();
  if (const auto choices = command->get_subcommands({}); !choices.empty()) {
    const std::vector<std::string> typed = command->remaining();
    message = typed.empty() ? "a subcommand is needed"
                            : concat("there is no subcommand '", unshielded(typed.front()), "'");
    message += "; try " + CLI::detail::join(choices, std::mem_fn(&CLI::App::get_name), ", ");
  }
  return concat("flashmoon: ", printable(message), "\nRun with --help for more information.\n");
}

}  // namespace

int run_command_line(CLI::App& app, int argc, char** argv) {
  prepare_options(app);
  app.failure_message(explain);
  argv = app.ensure_utf8(argv);
  std::vector<std::string> last_first;
  for (int index = argc - 1; index > 0; --index) last_first.push_back(shielded(argv[index]));
  try {
    app.parse(std::move(last_first));
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  return 0;
}

}  // namespace flashmoon::cli
