#include "lib/http/token.h"

#include <openssl/crypto.h>
#include <strings.h>

#include <string>

#include "lib/base/sha256.h"
#include "lib/base/text.h"

namespace profd {
namespace {

std::string DigestOf(std::string_view text) {
  Sha256 hash;
  hash.Add(text);
  return hash.Finish();
}

}  // namespace

bool IsToken(std::string_view given, std::string_view token) {
  const std::string digest = DigestOf(given);
  return CRYPTO_memcmp(digest.data(), DigestOf(token).data(), digest.size()) == 0;
}

bool Bears(std::string_view authorization, std::string_view token) {
  return strcasecmp(std::string(TakeWord(authorization)).c_str(), "Bearer") == 0 &&
         IsToken(Trim(authorization), token);
}

}  // namespace profd
