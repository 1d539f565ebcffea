#include "js/value.h"

#define FLASHMOON_IMPORT(name) __attribute__((import_module("js"), import_name(#name))) name

namespace flashmoon::js {

extern "C" {
Handle FLASHMOON_IMPORT(js_services)();
Handle FLASHMOON_IMPORT(js_number)(double number);
Handle FLASHMOON_IMPORT(js_string)(const char* text, std::size_t size);
Handle FLASHMOON_IMPORT(js_view)(const void* bytes, std::size_t size);
Handle FLASHMOON_IMPORT(js_object)();
Handle FLASHMOON_IMPORT(js_array)();
Handle FLASHMOON_IMPORT(js_copy)(Handle value);
void FLASHMOON_IMPORT(js_release)(Handle value);
int FLASHMOON_IMPORT(js_type)(Handle value);
bool FLASHMOON_IMPORT(js_same)(Handle a, Handle b);
double FLASHMOON_IMPORT(js_to_number)(Handle value);
std::size_t FLASHMOON_IMPORT(js_encode)(Handle value);
void FLASHMOON_IMPORT(js_take_encoded)(char* to, std::size_t size);
Handle FLASHMOON_IMPORT(js_get)(Handle object, const char* key);
Handle FLASHMOON_IMPORT(js_at)(Handle array, double index);
void FLASHMOON_IMPORT(js_set)(Handle object, const char* key, Handle value);
Handle FLASHMOON_IMPORT(js_call)(Handle object, const char* method, const Value* arguments,
                                 std::size_t count);
Handle FLASHMOON_IMPORT(js_read)(Handle view, double offset, void* to, std::size_t size);
Handle FLASHMOON_IMPORT(js_write)(Handle view, double offset, const void* from, std::size_t size);
void FLASHMOON_IMPORT(js_await)(Handle promise, Awaiter* awaiter);

[[clang::export_name("resume")]] void resume(Awaiter* awaiter, Handle outcome) {
  awaiter->outcome = outcome;
  awaiter->waiter.resume();
}
}

static_assert(sizeof(Value) == sizeof(Handle), "js_call reads its arguments as handles");

Value::Value(std::string_view text) : Value(adopt(js_string(text.data(), text.size()))) {}

Value::Value(const Value& other)
    : handle_(other.handle_ > kTrue ? js_copy(other.handle_) : other.handle_) {}

Value::~Value() {
  if (handle_ > kTrue) js_release(handle_);
}

Value Value::adopt(Handle handle) {
  if (handle < 0) {
    const Value thrown = adopt(-handle);
    if (Thrown::code_of(thrown) == "memory") throw OutOfMemory(thrown.text());
    throw Thrown(thrown);
  }
  Value value;
  value.handle_ = handle;
  return value;
}

Value Value::object(std::initializer_list<Property> properties) {
  Value made = adopt(js_object());
  for (const auto& [key, value] : properties) {
    if (!value.is_undefined()) js_set(made.handle_, key.text, value.handle_);
  }
  return made;
}

Value Value::array() { return adopt(js_array()); }

Value Value::view(std::span<const std::byte> bytes) {
  return adopt(js_view(bytes.data(), bytes.size()));
}

Value Value::from_number(double number) { return adopt(js_number(number)); }

Type Value::type() const { return static_cast<Type>(js_type(handle_)); }
bool Value::is_same(const Value& other) const { return js_same(handle_, other.handle_); }
double Value::number() const { return js_to_number(handle_); }

std::string Value::text() const {
  std::string text(js_encode(handle_), '\0');
  js_take_encoded(text.data(), text.size());
  return text;
}

Value Value::operator[](Key key) const { return adopt(js_get(handle_, key.text)); }

Value Value::at(std::int64_t index) const {
  return adopt(js_at(handle_, static_cast<double>(index)));
}

Value Value::call_with(Key method, std::span<const Value> arguments) const {
  return adopt(js_call(handle_, method.text, arguments.data(), arguments.size()));
}

void Value::read_bytes(std::int64_t offset, std::span<std::byte> to) const {
  adopt(js_read(handle_, static_cast<double>(offset), to.data(), to.size()));
}

void Value::write_bytes(std::int64_t offset, std::span<const std::byte> from) const {
  adopt(js_write(handle_, static_cast<double>(offset), from.data(), from.size()));
}

void Awaiter::await_suspend(std::coroutine_handle<> suspended) {
  waiter = suspended;
  js_await(promise, this);
}

Value services() { return Value::adopt(js_services()); }

}  // namespace flashmoon::js
