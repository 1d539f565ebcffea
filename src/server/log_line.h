#pragma once

#include "server/exchange.h"

namespace flashmoon::server {

/// Has nothing of the request's body, headers or query, and only plain characters of its path.
std::string log_line(const Record& record);

}  // namespace flashmoon::server
