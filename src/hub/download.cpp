#include "hub/download.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <thread>
#include <utility>
#include <vector>

#include "core/message.h"
#include "hub/backoff.h"
#include "hub/digest.h"
#include "hub/names.h"
#include "os/file_lock.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChanged = "the file has changed on the server";

/// The hub names a large file by its SHA-256, and a small one by Git's hash of it. A server may
/// also use a name that says nothing of the contents; that is returned as it is.
std::string etag_by_contents(const RemoteFile& remote, const fs::path& path, const Tick& tick) {
  const bool is_from_git = is_git_hash(remote.etag);
  if (!is_from_git && !is_sha256(remote.etag)) return remote.etag;
  Digest hash(is_from_git ? Digest::Kind::kSha1 : Digest::Kind::kSha256);
  if (is_from_git) hash.add(concat("blob ", remote.size, '\0'));
  std::ifstream file(path, std::ios::binary);
  for (std::vector<char> piece(1 << 20); file; tick()) {
    file.read(piece.data(), std::ssize(piece));
    hash.add({piece.data(), static_cast<std::size_t>(file.gcount())});
  }
  require(file.eof(), "cannot read ", os::display(path));
  return hash.finish();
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
      done_ = std::min(size_of_file(partial_), file_.size);
      tick_();
      std::this_thread::sleep_for(kTickInterval);
    }
  }

  /// Needs the lock.
  void run() {
    create_parent_folder(blob_);
    done_ = size_of_file(partial_);
    if (done_ > file_.size) discard();
    check_space();
    // The first failed check may be due to an earlier run's bytes. A second is the server's doing.
    for (int tries_left = 1;; --tries_left) {
      receive_all();
      tick_();
      const std::string actual = etag_by_contents(file_, partial_, tick_);
      if (actual == file_.etag) break;
      discard();
      require(tries_left > 0, "cannot download ", file_.shown_url(),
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
          file_.shown_url(), ": ", response.describe(),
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
        objection = file_.object_to(response, done_);
        if (response.status == 200 && objection.empty()) start_over();
      }
      if (objection.empty() && std::ssize(bytes) > file_.size - done_) {
        objection = concat("the server sent more than the ", file_.size, " bytes it announced");
        start_over();
      }
      if (objection.empty()) append(bytes);
      return objection.empty();
    };
    Response response = client_.get(file_.url, {done_}, sink, tick_);
    require(objection != kChanged, "cannot download ", file_.shown_url(), ": ", kChanged,
            ". Load the model again");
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

std::string RemoteFile::object_to(const Response& response, std::int64_t offset) const {
  if (!validator.empty() && response.validator() != validator) return kChanged;
  if (response.status != 200) {
    const bool fits = response.header("content-range").starts_with(concat("bytes ", offset, '-'));
    return fits ? "" : response.describe();
  }
  const std::int64_t length = response.size_of_file().value_or(size);
  return length == size ? "" : concat("the server offers ", length, " bytes instead of ", size);
}

void download(const RemoteFile& file, const std::string& commit, const Cache& cache, Client& client,
              const Settings& settings) {
  const fs::path destination = cache.snapshot(commit, file.name);
  const fs::path blob = cache.blob(file.etag);
  os::FileLock lock;  // Outlives the open partial file.
  Download transfer(file, blob, client, settings);
  lock = transfer.wait_for(cache.lock(file.etag));
  if (is_file(destination)) return;
  const bool is_new = !is_file(blob) || size_of_file(blob) != file.size;
  if (is_new) {
    cache.note_download(file.etag, commit, file.name);
    transfer.run();
    cache.forget_download(file.etag);
  }
  link_blob(blob, destination, is_new);
}

}  // namespace flashmoon::hub
