// A bound on llguidance's work to compile a schema, much of which its own limits do not count. To
// meet two constraints at once, it copies each into every alternative of the other.
#pragma once

#include <bitset>

#include "completion/json.h"

namespace flashmoon::completion {

struct SchemaCost {
  /// A simple subschema is 1, and takes up to 30 microseconds.
  double size = 1;
  /// By how much it can multiply a schema that it meets: by its own alternatives, and by those at
  /// any depth, which count only if both have a schema for the same property or item.
  double ways = 1;
  double spread = 1;
  /// The hashes of the properties that it has a schema for. Items and wildcards set them all.
  std::bitset<256> keys{};
  /// The most properties that one object names, at any depth.
  double names = 0;

  /// Of a schema's own keywords, without the schemas that they hold.
  static SchemaCost of_keywords(const Json& schema);
  static SchemaCost of_constant(const Json& value);
  /// Of a reference that is written out only as far as another schema meets it.
  static SchemaCost of_recursion(double size);

  /// Adds the schema of one property or item.
  void hold(const SchemaCost& part);
  /// Adds the schema of any number of them, which is copied for each that the other side names.
  void hold_many(const SchemaCost& part);

  SchemaCost or_else(const SchemaCost& other) const;
  SchemaCost meeting(const SchemaCost& other) const;
  /// Of alternatives that are each compared with all the others.
  SchemaCost told_apart() const;
};

}  // namespace flashmoon::completion
