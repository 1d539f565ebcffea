// Parses the command line so that every option gets its value as it was typed.
#pragma once

#include <CLI/CLI.hpp>

namespace flashmoon::cli {

/// Runs the subcommand that the arguments name, and gives the exit status. Every option of a
/// numeric type, in every subcommand, goes through io/numbers.h.
int run_command_line(CLI::App& app, int argc, char** argv);

}  // namespace flashmoon::cli
