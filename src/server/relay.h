// Runs a completion on its connection's thread, and passes it on whole or as server-sent events.
#pragma once

#include "server/admission.h"
#include "server/exchange.h"
#include "server/served_model.h"

namespace flashmoon::server {

/// Throws what goes wrong before a stream has begun. All of these must outlive the response.
Response relay(completion::Endpoint endpoint, ServedModel& model, Admission& admission,
               Request& request, Record& record);

}  // namespace flashmoon::server
