#include "exports.h"

#include <map>

#include "gpu/js_driver.h"
#include "os/os.h"

namespace flashmoon::web {
namespace {

using js::Value;

/// A coroutine that nothing waits for. It frees itself.
struct Detached {
  struct Promise {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
  using promise_type = Promise;
};

/// `code` is an ErrorCode of web/src/error.ts.
Value make_error(std::string_view code, std::string_view message) {
  return js::services().call("makeError", code, message);
}

Detached settle(Async<Value> (*function)(const Argument&), Value call) {
  try {
    const Argument request{call["request"]};
    call.call("resolve", co_await function(request));
  } catch (const js::Thrown& thrown) {
    call.call("reject", thrown.value);
  } catch (const std::bad_alloc&) {
    call.call("reject", make_error("memory", "out of memory: wasm holds 4 GiB at most"));
  } catch (const OutOfMemory& error) {
    call.call("reject", make_error("memory", error.what()));
  } catch (const std::exception& error) {
    call.call("reject", make_error("invalid", error.what()));
  }
}

std::map<int, std::shared_ptr<void>>& kept_objects() {
  static std::map<int, std::shared_ptr<void>> objects;
  return objects;
}

}  // namespace

void serve(Async<Value> (*function)(const Argument&), js::Handle call) {
  settle(function, Value::adopt(call));
}

int keep(std::shared_ptr<void> object) {
  static int last_id = 0;
  kept_objects().emplace(++last_id, std::move(object));
  return last_id;
}

std::shared_ptr<void> find_kept(const Argument& id) {
  const auto found = kept_objects().find(id.as<int>());
  if (found == kept_objects().end()) {
    throw js::Thrown(make_error("disposed", concat("the ", id.name, " has been disposed")));
  }
  return found->second;
}

FLASHMOON_EXPORT(release) {
  kept_objects().erase(request["id"].as<int>());
  co_return Value();
}

FLASHMOON_EXPORT(open_device) {
  co_return keep(std::make_shared<gpu::Device>(gpu::adopt(request["driver"].value)));
}

FLASHMOON_EXPORT(memory_in_use) {
  const std::optional<gpu::Device> device = device_of(request["device"]);
  co_return Value::object({{"heapBytes", os::peak_memory_bytes()},
                           {"gpuBytes", device ? device->statistics().live_bytes : 0}});
}

}  // namespace flashmoon::web
