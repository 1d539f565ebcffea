// What Python's operators, and Jinja's look-ups, do to values.
#pragma once

#include "text/template/value.h"

namespace flashmoon::text::jinja {

bool equal(const Value& left, const Value& right, Budget& budget);
bool is_less(const Value& left, const Value& right, Budget& budget);

/// Arithmetic, `~`, comparisons and `in`.
Value operate(std::string_view symbol, const Value& left, const Value& right, Budget& budget);

/// What a `for` loop visits.
std::vector<Value> iterate(const Value& value, Budget& budget);

int64_t length(const Value& value, Budget& budget);

/// Where `key` is in a dict or a namespace: the end if it is absent.
std::size_t find_key(const Value& dict, const Value& key, Budget& budget);

/// `owner[key]` and `owner.key`. What is absent is undefined.
Value item(const Value& owner, const Value& key, Budget& budget);
Value attribute(const Value& owner, const Value& key, Budget& budget);

/// `owner[start:stop:step]`, with none for each bound that is left out.
Value slice(const Value& owner, const Value& start, const Value& stop, const Value& step,
            Budget& budget);

}  // namespace flashmoon::text::jinja
