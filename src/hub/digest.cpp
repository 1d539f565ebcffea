#include "hub/digest.h"

#include <openssl/evp.h>

#include <array>
#include <span>

#include "core/message.h"

namespace flashmoon::hub {

Digest::Digest(Kind kind) {
  const std::shared_ptr<EVP_MD_CTX> state(EVP_MD_CTX_new(), &EVP_MD_CTX_free);
  require(
      state && EVP_DigestInit(state.get(), kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256()) == 1,
      "OpenSSL cannot compute a hash");
  state_ = state;
}

void Digest::add(std::string_view bytes) {
  EVP_DigestUpdate(static_cast<EVP_MD_CTX*>(state_.get()), bytes.data(), bytes.size());
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(static_cast<EVP_MD_CTX*>(state_.get()), digest.data(), &size);

  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : std::span(digest).first(size))
    text += {kDigits[byte / 16], kDigits[byte % 16]};
  return text;
}

std::string digest_of(std::string_view text) {
  Digest digest(Digest::Kind::kSha256);
  digest.add(text);
  return digest.finish().substr(0, 40);
}

}  // namespace flashmoon::hub
