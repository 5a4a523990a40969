#include "daemon/record/process/interpreters.h"

#include <algorithm>

#include "lib/base/text.h"

namespace profd {
namespace {

constexpr Interpreter kInterpreters[] = {
    {.programs = "python pypy platform-python",
     .value_words = "--check-hash-based-pycs --jit",
     .flags = "3bBdEiIOPqRsStuvx",
     .values = "QWX",
     .module = 'm',
     .last_options = "--"},
    // -jar is a flag, since the jar is the first plain word, wherever that comes.
    {.programs = "java",
     .flag_words = "-jar -D* -X* -ea -ea:* -da -da:* -esa -dsa -enableassertions* "
                   "-disableassertions* -enablesystemassertions -disablesystemassertions "
                   "-agentlib:* -agentpath:* -javaagent:* -splash:* -verbose* -server -client "
                   "-zero -d64 -noverify -showversion --show-version --enable-preview "
                   "--illegal-access=* --finalization=* --sun-misc-unsafe-memory-access=* "
                   "--illegal-native-access=*",
     .value_words = "-cp -classpath --class-path -p --module-path --upgrade-module-path "
                    "--add-modules --limit-modules --add-reads --add-exports --add-opens "
                    "--patch-module --enable-native-access --source",
     .module_words = "-m --module"},
    {.programs = "node nodejs",
     .flag_words = "--no-* --harmony* --inspect --inspect=* --inspect-brk --inspect-brk=* "
                   "--inspect-wait --inspect-wait=* --max-old-space-size=* --max_old_space_size=* "
                   "--max-semi-space-size=* --max_semi_space_size=* --stack-size=* --stack_size=* "
                   "--stack-trace-limit=* --expose-gc --expose_gc --expose-internals --jitless "
                   "--optimize-for-size --optimize_for_size --perf-basic-prof* --perf_basic_prof* "
                   "--perf-prof --perf_prof --perf-prof-unwinding-info "
                   "--interpreted-frames-native-stack --prof --cpu-prof --heap-prof "
                   "--enable-source-maps --abort-on-uncaught-exception --preserve-symlinks "
                   "--preserve-symlinks-main --pending-deprecation --throw-deprecation "
                   "--trace-deprecation --trace-warnings --trace-uncaught --trace-exit "
                   "--trace-sigint --trace-sync-io --trace-gc --trace_gc --use-openssl-ca "
                   "--use-bundled-ca --use-system-ca --openssl-legacy-provider --enable-fips "
                   "--force-fips --tls-min-v* --tls-max-v* --insecure-http-parser "
                   "--frozen-intrinsics --zero-fill-buffers --report-compact "
                   "--report-on-fatalerror --report-on-signal --report-uncaught-exception "
                   "--experimental-modules --experimental-vm-modules --experimental-wasm-modules "
                   "--experimental-json-modules --experimental-import-meta-resolve "
                   "--experimental-fetch --experimental-websocket --experimental-worker "
                   "--experimental-sqlite --experimental-strip-types "
                   "--experimental-transform-types --experimental-permission --permission --watch",
     .value_words = "-r --require --import --loader --experimental-loader -C --conditions "
                    "--env-file --env-file-if-exists --inspect-port --max-http-header-size "
                    "--unhandled-rejections --dns-result-order --disable-warning --disable-proto "
                    "--icu-data-dir --openssl-config --tls-cipher-list --redirect-warnings "
                    "--diagnostic-dir --report-dir --report-directory --report-filename "
                    "--report-signal --cpu-prof-dir --cpu-prof-name --heap-prof-dir "
                    "--heapsnapshot-signal --heapsnapshot-near-heap-limit --v8-pool-size "
                    "--use-largepages --experimental-default-type "
                    "--experimental-specifier-resolution --allow-fs-read --allow-fs-write "
                    "--watch-path",
     .last_options = "--"},
    {.programs = "bash rbash",
     .flag_words = "--login --noediting --noprofile --norc --posix --restricted --verbose",
     .value_words = "--init-file --rcfile",
     .flags = "abefhiklmnprtuvxBCEHPT",
     .values = "oO",
     .last_options = "-- -",
     .shell = true},
    {.programs = "sh dash ash mksh",
     .flags = "aefilmnpuvxC",
     .values = "o",
     .last_options = "-- -",
     .shell = true},
    {.programs = "zsh",
     .flag_words = "--login --interactive --no-rcs --no-globalrcs",
     .value_words = "--emulate",
     .flags = "adefilmnpruvxC",
     .values = "o",
     .last_options = "-- -",
     .shell = true},
    // The digits are those after -0 and -l.
    {.programs = "perl",
     .flags = "01234567acfglnpsStTUwWX",
     .values = "I",
     .suffixes = "CFimM",
     .last_options = "--"},
    // The digits are those after -0 and -W.
    {.programs = "ruby",
     .flag_words = "-W:* --enable-* --disable-* --jit --jit-* --yjit --yjit-* --verbose --debug",
     .value_words = "--enable --disable --encoding --external-encoding --internal-encoding",
     .flags = "01234567acdlnpsSUvwW",
     .values = "CEIrX",
     .suffixes = "Fi",
     .last_options = "--"},
    // After "--" it reads its code from standard input.
    {.programs = "php",
     .flag_words = "--no-php-ini",
     .value_words = "--php-ini --define",
     .flags = "CeHnq",
     .values = "cdz",
     .file = 'f'},
    {.programs = "lua luajit", .flag_words = "-E -i -v -W", .values = "l", .last_options = "--"},
    {.programs = "tclsh", .value_words = "-encoding"},
    {.programs = "awk gawk mawk nawk", .values = "Fv", .file = 'f', .takes_code = true},
};

}  // namespace

bool ListHas(std::string_view list, std::string_view word) {
  for (std::string_view listed; !(listed = TakeWord(list)).empty();) {
    if (listed.ends_with('*') ? word.starts_with(listed.substr(0, listed.size() - 1))
                              : word == listed) {
      return true;
    }
  }
  return false;
}

const Interpreter* FindInterpreter(std::string_view name) {
  // A version may go on with letters, as in "python3.6m", "pypy3-c" or "perl5.36-x86_64-linux-gnu".
  if (const size_t version = name.find_first_of("0123456789"); version != std::string_view::npos) {
    std::string_view rest = name.substr(version);
    rest.remove_prefix(std::min(rest.find_first_not_of("0123456789."), rest.size()));
    if (!rest.empty() &&
        !ListHas("d m dm t td -c -dbg -static -x86_64-* -aarch64-* -beta*", rest)) {
      return nullptr;
    }
    name = name.substr(0, version);
    if (name.ends_with('-')) name.remove_suffix(1);
  }
  if (name == "pypy-c") name = "pypy";
  const auto* found = std::ranges::find_if(
      kInterpreters, [&](const Interpreter& each) { return ListHas(each.programs, name); });
  return found != std::end(kInterpreters) ? found : nullptr;
}

}  // namespace profd
