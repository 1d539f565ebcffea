// Work on an engine, which Python takes forward a little at a time. In between, it handles signals
// and yields what is new, so no callback ever has to reach it.
#pragma once

#include "loading.h"

namespace flashmoon::python {

/// For one thread at a time. Destroying it cancels it, and frees its pages.
class Work {
 public:
  virtual ~Work() = default;

  /// Returns once there is something new to stream, at the end, or else after a moment.
  nb::list advance();

  virtual bool has_ended() const = 0;
  /// Cancels what is left, and gives the result. Only once.
  virtual nb::object finish() = 0;

 protected:
  /// At most one step of the engine, without the GIL. True if there is something new.
  virtual bool step() = 0;
  virtual nb::list take_news() = 0;
};

/// Its news are pieces, as tuples. Its result is a list with the fields of each prompt's
/// Generation.
std::unique_ptr<Work> start_replies(const LoadedModel& loaded, const nb::list& prompts,
                                    const nb::dict& options, bool is_streamed);

/// The same news. Its result is the fields of a Reply, and the messages after it.
std::unique_ptr<Work> start_turn(const LoadedModel& loaded, nb::handle messages,
                                 nb::handle thinking, nb::handle text, const nb::dict& options,
                                 bool is_streamed);

/// The request, the news and the result are JSON.
std::unique_ptr<Work> start_completion(const LoadedModel& loaded, bool is_chat, nb::handle request);

}  // namespace flashmoon::python
