#include "server/api_error.h"

#include <new>

#include "completion/bad_request.h"
#include "completion/json.h"

namespace flashmoon::server {
namespace {

const char* type_of(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

completion::Json or_null(const std::string& text) {
  return text.empty() ? completion::Json() : completion::Json(text);
}

}  // namespace

ApiError ApiError::current() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const completion::BadRequest& error) {
    return {400, error.code, error.what(), error.param};
  } catch (const DeviceLost& error) {
    return {503, "device_lost", error.what()};
  } catch (const OutOfMemory& error) {
    return {503, "out_of_memory", error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "out_of_memory", "the server is out of memory"};
  } catch (const std::exception& error) {
    return {500, "", error.what()};
  }
}

std::string ApiError::json() const {
  const completion::Json fields{{"message", what()},
                                {"type", type_of(status)},
                                {"param", or_null(param)},
                                {"code", or_null(code)}};
  return completion::text_of({{"error", fields}});
}

}  // namespace flashmoon::server
