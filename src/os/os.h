// Every call to the operating system that standard C++ lacks: posix.cpp, windows.cpp, wasm.cpp.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace flashmoon::os {

/// The cores that this process may run on, or those that its container's quota keeps busy.
int usable_cores();

/// The machine's memory, or the limit that this process or its container has been given.
std::int64_t usable_memory_bytes();

/// The most physical memory that this process has held so far.
std::int64_t peak_memory_bytes();

/// For a program's start. A standard stream that is closed goes on failing, but the next file to be
/// opened cannot take its place.
void reserve_standard_streams();

/// Whether a stream is a terminal, which then understands ANSI escape sequences.
bool is_terminal(std::FILE* stream);

/// Whether standard input has more to read within this time.
bool input_arrives(std::chrono::milliseconds within);

/// Asks for huge pages, through which memory streams about a fifth faster. A host may decline.
void prefer_huge_pages(std::span<const std::byte> bytes);

/// A whole file, mapped read-only for as long as a copy of `owner` lives.
struct MappedFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// A regular file, open for as long as a copy of either function lives. Both throw on failure.
struct OpenFile {
  std::int64_t size = 0;
  /// Unlike reading a mapping, this leaves none of the file in the process's memory.
  std::function<void(std::int64_t offset, std::span<std::byte> bytes)> read;
  std::function<MappedFile()> map;
};

OpenFile open_file(const std::filesystem::path& path);

/// The path in UTF-8, for messages.
inline std::string display(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace flashmoon::os
