#include "daemon/record/loader/bpf_object.h"

#include <unistd.h>

#include <cstdio>

#include "lib/base/log.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr char kKernelTypes[] = "/sys/kernel/btf/vmlinux";

int LogForLibbpf(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) return 0;
  const Owned<char, free> owned(text);
  for (const std::string_view line : Split(text, '\n')) LogLine(LogLevel::kDebug, line);
  return 0;
}

}  // namespace

Result<BpfObject> OpenBpfObject(std::string_view bytes) {
#if !defined(__x86_64__) && !defined(__aarch64__)
  return Error{Code::kUnimplemented, "profd's BPF programs run only on x86-64 and arm64"};
#endif
  if (access(kKernelTypes, R_OK) != 0) {
    Error error = SystemError(kKernelTypes);
    error.message += "; the kernel must be built with CONFIG_DEBUG_INFO_BTF";
    return error;
  }
  libbpf_set_print(LogForLibbpf);
  const bpf_object_open_opts options{.sz = sizeof options, .object_name = "profd"};
  BpfObject object(bpf_object__open_mem(bytes.data(), bytes.size(), &options));
  if (!object) return SystemError("opening the BPF programs");
  return object;
}

Status LoadBpfObject(bpf_object& object) {
  const int failure = bpf_object__load(&object);
  return failure < 0 ? BpfRefusal("the kernel refused the BPF programs", -failure) : Status();
}

Error BpfRefusal(std::string_view action, int number) {
  Error error = SystemError(action, number);
  error.message += number == EPERM ? "; profd needs the bpf system call, CAP_SYS_ADMIN, and a "
                                     "kernel that is not locked down for confidentiality"
                                   : "; it needs Linux 5.15 or later, with BPF tracing. "
                                     "profd --log-level debug shows the details";
  return error;
}

}  // namespace profd
