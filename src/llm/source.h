// A model's files as the runner reads them. Unlike a File, a Source may be waited for on any host.
#pragma once

#include <optional>
#include <string>

#include "core/async.h"
#include "flashmoon/error.h"
#include "flashmoon/model_files.h"

namespace flashmoon::llm {

/// As File.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::int64_t size() const = 0;
  virtual Async<> read(std::int64_t offset, std::span<std::byte> bytes) const = 0;
  virtual const std::byte* data() const { return nullptr; }

  /// What the file is really called, as its Sources would open it. Empty if that is not known.
  virtual std::string name() const { return ""; }

  /// Whether what is read must first be downloaded.
  virtual bool is_remote() const { return false; }

  /// For headers and tiny tensors: a read that does not make a host download the whole file.
  virtual Async<> peek(std::int64_t offset, std::span<std::byte> bytes) const {
    co_await read(offset, bytes);
  }

  /// For bytes that loading can do without: false if a cache lacks them and there is no network.
  virtual Async<bool> read_if_reachable(std::int64_t offset, std::span<std::byte> bytes) const {
    co_await peek(offset, bytes);
    co_return true;
  }
};

/// One of our own Files, which knows more than a caller's.
class KnownFile : public File {
 public:
  /// As in Source.
  virtual std::string name() const = 0;
  virtual bool is_remote() const { return false; }
  virtual void peek(std::int64_t offset, std::span<std::byte> bytes) const { read(offset, bytes); }
};

/// A required file does not exist, rather than being out of reach.
class MissingFile : public Error {
 public:
  using Error::Error;
};

/// Receives a warning about a model's files. It is never empty.
using Warn = std::function<void(std::string_view)>;
inline void ignore_warning(std::string_view /*warning*/) {}

/// As ModelFiles.
using Sources =
    std::function<Async<std::shared_ptr<const Source>>(std::string_view name, bool required)>;

Sources sources_of(ModelFiles files);

/// Null if the model has no such file, even if it is `required`.
Async<std::shared_ptr<const Source>> open_if_present(const Sources& files, std::string_view name,
                                                     bool required);
/// Throws MissingFile if the model has no such file.
Async<std::shared_ptr<const Source>> open_required(const Sources& files, std::string_view name);

struct NamedFile {
  std::string name;
  std::shared_ptr<const Source> file;

  Async<std::string> text() const;
};

Async<std::string> read_text(const Sources& files, std::string_view name);
Async<std::optional<std::string>> read_optional_text(const Sources& files, std::string_view name);

}  // namespace flashmoon::llm
