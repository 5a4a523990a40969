// The sanitizers' settings. They are built in, so that they hold however a program is started.

extern "C" {

// Some tests preload a library.
const char* __asan_default_options() { return "verify_asan_link_order=0"; }

// gRPC's resolver leaves a name behind in c-ares.
const char* __lsan_default_suppressions() { return "leak:libcares.so\n"; }

const char* __lsan_default_options() { return "print_suppressions=0"; }

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

const char* __tsan_default_options() { return "halt_on_error=1:atexit_sleep_ms=0"; }

// The sanitizer cannot see the locks and atomics of libraries that were built without it. These
// lines hide only what such a library does itself, through libc. `race:LIBRARY` would also hide
// the races of our handlers, which have gRPC below them on the stack.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libupb.so\n"
         "called_from_lib:libabsl_cord.so\n"
         "called_from_lib:libabsl_graphcycles_internal.so\n"
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libabsl_cord_internal.so\n"
         "called_from_lib:libabsl_random_internal_pool_urbg.so\n"
         "called_from_lib:libabsl_statusor.so\n"
         "called_from_lib:libabsl_strings.so\n"
         "called_from_lib:libabsl_time_zone.so\n"
         "called_from_lib:libcares.so\n"
         "called_from_lib:libcrypto.so\n"
         "called_from_lib:libssl.so\n"
         // A status's text, which gRPC made on another thread.
         "race:grpc::internal::CallOpClientRecvStatus::FinishOp\n"
         // Under locks of glibc's own. The names need libc6-dbg.
         "race:_dl_deallocate_tls\n"
         "race:tzset_internal\n"
         "race:__tzstring_len\n"
         // spdlog's thread drops its share of the logger inside the library.
         "race:spdlog::async_logger::~async_logger\n"
         "race:_Sp_counted_ptr_inplace<spdlog::async_logger\n";
}

}  // extern "C"
