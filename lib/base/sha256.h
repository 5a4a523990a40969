#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace profd {

class Sha256 {
 public:
  Sha256();
  void Add(std::string_view bytes);
  std::string Finish();  // The 32 bytes of the digest.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace profd
