#include "lib/http/token.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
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

bool HasPassword(std::string_view authorization, std::string_view token) {
  if (strcasecmp(std::string(TakeWord(authorization)).c_str(), "Basic") != 0) return false;
  const std::string_view encoded = Trim(authorization);
  std::string decoded(encoded.size(), '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()),
                      reinterpret_cast<const unsigned char*>(encoded.data()),
                      static_cast<int>(encoded.size())) < 0) {
    return false;
  }
  decoded.erase(decoded.find_last_not_of('\0') + 1);  // The padding.
  const size_t colon = decoded.find(':');
  return colon != decoded.npos && IsToken(decoded.substr(colon + 1), token);
}

}  // namespace profd
