#include "hub/download.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <thread>
#include <utility>
#include <vector>

#include "core/message.h"
#include "hub/backoff.h"
#include "hub/names.h"
#include "os/file_lock.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

/// Zero if there is no such file.
std::int64_t size_of(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  return error ? 0 : static_cast<std::int64_t>(size);
}

/// The hub names a large file by its SHA-256, and a small one by Git's hash of it. A server may
/// also use a name that says nothing of the contents; that is returned as it is.
std::string etag_by_contents(const RemoteFile& remote, const fs::path& path, const Tick& tick) {
  const bool is_from_git = is_git_hash(remote.etag);
  if (!is_from_git && !is_sha256(remote.etag)) return remote.etag;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     &EVP_MD_CTX_free);
  require(hash && EVP_DigestInit(hash.get(), is_from_git ? EVP_sha1() : EVP_sha256()) == 1,
          "OpenSSL cannot compute a file's hash");
  const std::string header = is_from_git ? concat("blob ", remote.size, '\0') : "";
  EVP_DigestUpdate(hash.get(), header.data(), header.size());
  std::ifstream file(path, std::ios::binary);
  for (std::vector<char> piece(1 << 20); file; tick()) {
    file.read(piece.data(), std::ssize(piece));
    EVP_DigestUpdate(hash.get(), piece.data(), static_cast<std::size_t>(file.gcount()));
  }
  require(file.eof(), "cannot read ", os::display(path));
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(hash.get(), digest.data(), &size);

  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : std::span(digest).first(size))
    text += {kDigits[byte / 16], kDigits[byte % 16]};
  return text;
}

/// The way from nothing, through BLOB.incomplete, to BLOB.
class Download {
 public:
  Download(const RemoteFile& file, const fs::path& blob, Client& client, const Settings& settings)
      : file_(file),
        blob_(blob),
        partial_(fs::path(blob) += ".incomplete"),
        client_(client),
        settings_(settings) {}

  /// While another process holds the lock, this reports its progress.
  os::FileLock wait_for(const fs::path& lock_file) {
    create_parent_folder(lock_file);
    for (;;) {
      if (os::FileLock lock = os::try_lock(lock_file)) return lock;
      done_ = std::min(size_of(partial_), file_.size);
      tick_();
      std::this_thread::sleep_for(kTickInterval);
    }
  }

  /// Needs the lock.
  void run() {
    create_parent_folder(blob_);
    done_ = size_of(partial_);
    if (done_ > file_.size) discard();
    check_space();
    // The first failed check may be due to an earlier run's bytes. A second is the server's doing.
    for (int tries_left = 1;; --tries_left) {
      receive_all();
      tick_();
      const std::string actual = etag_by_contents(file_, partial_, tick_);
      if (actual == file_.etag) break;
      discard();
      require(tries_left > 0, "cannot download ", file_.url,
              ": the bytes that arrived have the hash ", actual, " instead of ", file_.etag);
    }
    std::error_code error;
    fs::rename(partial_, blob_, error);
    require(!error, "cannot create ", os::display(blob_), ": ", error.message());
  }

 private:
  void check_space() const {
    std::error_code error;
    const std::uintmax_t available = fs::space(blob_.parent_path(), error).available;
    const auto needed = static_cast<std::uintmax_t>(file_.size - done_);
    // Some network file systems always report zero. If it is true, the first write says so.
    require(error || available == 0 || available >= needed, file_.name, " needs ", needed,
            " more bytes, but the disk of ", os::display(blob_.parent_path()), " has ", available,
            " free. Make room, or set HF_HUB_CACHE to a folder on another disk");
  }

  void receive_all() {
    Backoff backoff(settings_);
    std::int64_t furthest = done_;
    open(std::ios::app);
    while (done_ < file_.size) {
      const Response response = request_rest();
      if (done_ == file_.size) break;
      // A server that ignores Range and always cuts at the same place makes no progress.
      if (done_ > furthest) backoff.reset();
      furthest = std::max(furthest, done_);
      require(
          response.is_worth_retrying() && backoff.pause_after(response, tick_), "cannot download ",
          file_.url, ": ", response.describe(),
          response.status == 429 ? concat(". ", advice_on_rate_limit(settings_)) : "",
          done_ > 0 ? concat(". The next try resumes at byte ", done_, " of ", file_.size) : "");
    }
    output_.close();
    check_output();
  }

  /// Appends what one request brings. If that is not all, the response says why.
  Response request_rest() {
    bool is_first_piece = true;
    std::string objection;
    const Sink sink = [&](const Response& response, std::string_view bytes) {
      if (std::exchange(is_first_piece, false)) {
        objection = object_to(response);
        if (response.status == 200 && objection.empty()) start_over();
      }
      if (objection.empty() && std::ssize(bytes) > file_.size - done_) {
        objection = concat("the server sent more than the ", file_.size, " bytes it announced");
        start_over();
      }
      if (objection.empty()) append(bytes);
      return objection.empty();
    };
    Response response = client_.get(file_.url, done_, sink, tick_);
    if (response.status == 416 || (response.status == 206 && !objection.empty())) {
      start_over();
      response.fault = "the server did not send the range that was asked for";
    } else if (!objection.empty()) {
      response.fault = objection;
    } else if (response.fault.empty() && response.status / 100 == 2) {
      response.fault = concat("the server stopped after ", done_, " of ", file_.size, " bytes");
    }
    return response;
  }

  /// Why the body is not the file or its missing end. Empty if it may be.
  std::string object_to(const Response& response) const {
    if (response.status != 200) {
      const bool fits = response.header("content-range").starts_with(concat("bytes ", done_, '-'));
      return fits ? "" : response.describe();
    }
    const std::int64_t length = parse_count(response.header("content-length")).value_or(file_.size);
    if (length == file_.size) return "";
    return concat("the server offers ", length, " bytes instead of ", file_.size);
  }

  void open(std::ios::openmode mode) {
    output_ = std::ofstream(partial_, std::ios::binary | mode);
    check_output();
  }

  void append(std::string_view bytes) {
    output_ << bytes << std::flush;
    check_output();
    done_ += std::ssize(bytes);
  }

  void start_over() {
    open(std::ios::trunc);
    done_ = 0;
  }

  void discard() {
    std::error_code error;
    fs::remove(partial_, error);
    require(!error, "cannot delete ", os::display(partial_), ": ", error.message());
    done_ = 0;
  }

  void check_output() const {
    if (output_) return;
    const std::string reason = std::generic_category().message(errno != 0 ? errno : EIO);
    fail("cannot write ", os::display(partial_), ": ", reason,
         ". Set HF_HUB_CACHE to keep models elsewhere");
  }

  const RemoteFile& file_;
  const fs::path blob_;
  const fs::path partial_;
  Client& client_;
  const Settings& settings_;
  std::ofstream output_;
  std::int64_t done_ = 0;  // The size of the partial file.
  const Tick tick_ = [this] {
    if (settings_.progress) settings_.progress({file_.name, done_, file_.size});
  };
};

}  // namespace

void download(const RemoteFile& file, const fs::path& destination, const Cache& cache,
              Client& client, const Settings& settings) {
  const fs::path blob = cache.blob(file.etag);
  os::FileLock lock;  // Outlives the open partial file.
  Download transfer(file, blob, client, settings);
  lock = transfer.wait_for(cache.lock(file.etag));
  if (is_file(destination)) return;
  const bool is_new = !is_file(blob) || size_of(blob) != file.size;
  if (is_new) transfer.run();
  link_blob(blob, destination, is_new);
}

}  // namespace flashmoon::hub
