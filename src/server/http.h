// HTTP/1.1 on one connection.
#pragma once

#include <functional>

#include "server/connection.h"
#include "server/exchange.h"

namespace flashmoon::server {

/// Has the service answer the connection's requests, one after another. Once `must_stop`, it takes
/// no further one.
void converse(Connection& connection, Service& service, const std::function<bool()>& must_stop);

}  // namespace flashmoon::server
