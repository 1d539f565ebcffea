// Lets one piece of code wait on any host.
//
// A native host blocks in a read or on the GPU, so an Async has always finished when its function
// returns, and `get` takes the result. A JavaScript host cannot block: there an Async is suspended,
// and goes on when the promise that it awaits settles. An Async starts at once, and must be awaited
// while its arguments and its lambda still exist.
//
// Never `co_await` within an aggregate's braces: GCC 12 destroys that member twice.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "core/message.h"

namespace flashmoon {
namespace detail {

template <class T>
struct AsyncResult {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }

  std::optional<T> value;
};

template <>
struct AsyncResult<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

template <class T = void>
class [[nodiscard]] Async {
 public:
  struct Promise : detail::AsyncResult<T> {
    struct ResumeWaiter : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> done) const noexcept {
        return done.promise().waiter;
      }
    };

    Async get_return_object() { return Async(std::coroutine_handle<Promise>::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    ResumeWaiter final_suspend() noexcept { return {}; }
    void unhandled_exception() { failure = std::current_exception(); }

    std::coroutine_handle<> waiter = std::noop_coroutine();
    std::exception_ptr failure;
  };
  using promise_type = Promise;

  Async(Async&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  Async& operator=(Async&&) = delete;
  ~Async() {
    if (frame_) frame_.destroy();
  }

  /// The result of work that was never suspended.
  T get() {
    require(frame_.done(), "this host cannot block until the work is done");
    return await_resume();
  }

  bool await_ready() const noexcept { return frame_.done(); }
  void await_suspend(std::coroutine_handle<> waiter) noexcept { frame_.promise().waiter = waiter; }
  T await_resume() {
    if (frame_.promise().failure) std::rethrow_exception(frame_.promise().failure);
    return frame_.promise().take();
  }

 private:
  explicit Async(std::coroutine_handle<Promise> frame) : frame_(frame) {}

  std::coroutine_handle<Promise> frame_;
};

}  // namespace flashmoon
