#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>

#include "core/message.h"
#include "os/cgroups.h"
#include "os/os.h"

namespace flashmoon::os {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

void read_at(const Descriptor& file, const std::string& name, off_t offset,
             std::span<std::byte> bytes) {
  constexpr std::size_t kMaxRead = 1 << 30;
  while (!bytes.empty()) {
    const ssize_t count =
        pread(file.number(), bytes.data(), std::min(bytes.size(), kMaxRead), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0)
      fail("cannot read ", name, ": ", count < 0 ? last_error() : "it has been cut short");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

MappedFile map_whole(const Descriptor& file, const std::string& name, std::size_t size) {
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) fail("cannot map ", name, ": ", last_error());
  const std::span bytes(static_cast<const std::byte*>(address), size);
  prefer_huge_pages(bytes);
  return {bytes, std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

int allowed_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

int usable_cores() {
  return static_cast<int>(std::min<std::int64_t>(allowed_cores(), cgroup_limits().cores));
}

std::int64_t usable_memory_bytes() {
  std::uint64_t bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0)
    bytes = std::min<std::uint64_t>(bytes, limit.rlim_cur);
  return std::min(static_cast<std::int64_t>(bytes), cgroup_limits().memory_bytes);
}

std::int64_t peak_memory_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return std::int64_t{usage.ru_maxrss} * 1024;
#endif
}

void reserve_standard_streams() {
  // `open` takes the lowest free number. Opened for the wrong direction, it fails when used.
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool input_arrives(std::chrono::milliseconds within) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, static_cast<int>(within.count())) > 0;
}

void prefer_huge_pages([[maybe_unused]] std::span<const std::byte> bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = 2 << 20;
  void* first = const_cast<std::byte*>(bytes.data());
  std::size_t size = bytes.size();
  if (std::align(kHugePage, kHugePage, first, size) != nullptr) {
    madvise(first, size - size % kHugePage, MADV_HUGEPAGE);
  }
#endif
}

OpenFile open_file(const std::filesystem::path& path) {
  const std::string name = display(path);
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const auto file =
      std::make_shared<Descriptor>(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file->number() < 0 || fstat(file->number(), &status) != 0) {
    fail("cannot open ", name, ": ", last_error());
  }
  require(S_ISREG(status.st_mode), name, " is not a regular file");
  const std::int64_t size = status.st_size;
  return {
      size,
      [=](std::int64_t offset, std::span<std::byte> bytes) { read_at(*file, name, offset, bytes); },
      [=] { return map_whole(*file, name, size); }};
}

}  // namespace flashmoon::os
