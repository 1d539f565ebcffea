#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// psapi.h needs windows.h first.
#include <conio.h>
#include <io.h>
#include <psapi.h>

#include <algorithm>
#include <system_error>

#include "core/message.h"
#include "os/os.h"

namespace flashmoon::os {
namespace {

std::string last_error() {
  return std::system_category().message(static_cast<int>(GetLastError()));
}

using Handle = std::shared_ptr<void>;

void read_at(const Handle& file, const std::string& name, std::uint64_t offset,
             std::span<std::byte> bytes) {
  constexpr std::size_t kMaxRead = 1 << 30;
  while (!bytes.empty()) {
    OVERLAPPED at{};
    at.Offset = static_cast<DWORD>(offset);
    at.OffsetHigh = static_cast<DWORD>(offset >> 32);
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kMaxRead));
    DWORD count = 0;
    // With an offset, the end of the file is an error too.
    if (ReadFile(file.get(), bytes.data(), wanted, &count, &at) == 0)
      fail("cannot read ", name, ": ", last_error());
    offset += count;
    bytes = bytes.subspan(count);
  }
}

MappedFile map_whole(const Handle& file, const std::string& name, std::size_t size) {
  if (size == 0) return {};
  const std::unique_ptr<void, decltype(&CloseHandle)> mapping(
      CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr), &CloseHandle);
  void* address = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (address == nullptr) fail("cannot map ", name, ": ", last_error());
  return {{static_cast<const std::byte*>(address), size}, Handle(address, &UnmapViewOfFile)};
}

}  // namespace

int usable_cores() { return static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)); }

std::int64_t usable_memory_bytes() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return static_cast<std::int64_t>(status.ullTotalPhys);
}

std::int64_t peak_memory_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return static_cast<std::int64_t>(counters.PeakWorkingSetSize);
}

// A file that is opened later never becomes a standard handle here.
void reserve_standard_streams() {}

bool is_terminal(std::FILE* stream) {
  const auto console = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
  DWORD mode = 0;
  if (GetConsoleMode(console, &mode) == 0) return false;
  SetConsoleCP(CP_UTF8);
  SetConsoleOutputCP(CP_UTF8);
  return stream == stdin || SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

bool input_arrives(std::chrono::milliseconds within) {
  Sleep(static_cast<DWORD>(within.count()));
  return _kbhit() != 0;
}

void prefer_huge_pages(std::span<const std::byte> /*bytes*/) {}

OpenFile open_file(const std::filesystem::path& path) {
  const std::string name = display(path);
  HANDLE opened = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                              nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (opened == INVALID_HANDLE_VALUE) fail("cannot open ", name, ": ", last_error());
  const Handle file(opened, &CloseHandle);
  LARGE_INTEGER size{};
  if (GetFileSizeEx(file.get(), &size) == 0) fail("cannot open ", name, ": ", last_error());
  return {
      size.QuadPart,
      [=](std::int64_t offset, std::span<std::byte> bytes) { read_at(file, name, offset, bytes); },
      [=] { return map_whole(file, name, static_cast<std::size_t>(size.QuadPart)); }};
}

}  // namespace flashmoon::os
