#include "daemon/record/process/script_name.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "lib/base/text.h"

namespace profd {
namespace {

using namespace std::string_literals;
using Cases = std::vector<std::pair<std::string, std::string>>;

// Words are separated by spaces, and ~ is a space within one.
std::string ArgumentsOf(std::string line) {
  std::ranges::replace(line, ' ', '\0');
  std::ranges::replace(line, '~', ' ');
  return line + '\0';
}

// For a binary that was run by its own name.
std::string Script(const std::string& line) {
  const std::string binary(BaseName(line.substr(0, line.find(' '))));
  return ScriptOf({binary, binary.substr(0, 15), ArgumentsOf(line)});
}

void ExpectScripts(const Cases& cases) {
  for (const auto& [line, script] : cases) EXPECT_EQ(Script(line), script) << line;
}

void ExpectNone(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) EXPECT_EQ(Script(line), "") << line;
}

TEST(ScriptName, IsPythonsScriptOrModule) {
  ExpectScripts({{"python3 /srv/app/worker.py --token x", "worker.py"},
                 {"python3 -u -B my~job.py", "my job.py"},
                 {"python3 -W ignore -X dev a.py x", "a.py"},
                 {"python3 -Wignore -Xdev a.py x", "a.py"},
                 {"python3 -uOOW error a.py", "a.py"},
                 {"python3 -W -c a.py", "a.py"},
                 {"python3 --check-hash-based-pycs never a.py", "a.py"},
                 {"python3 -- a.py -c x", "a.py"},
                 {"python3 /srv/package/", "package"},
                 {"python3 -m http.server 80", "http.server"},
                 {"python3 -Imcelery worker", "celery"},
                 {"python2.7 -Q new -3 a.py", "a.py"},
                 {"pypy3 --jit off a.py", "a.py"}});
}

TEST(ScriptName, IsJavasMainClassJarOrModule) {
  ExpectScripts({{"java com.acme.Main x", "com.acme.Main"},
                 {"java -Xmx1g -XX:+UseG1GC -Dpassword=x -ea -cp a:b com.Main$In x", "com.Main$In"},
                 {"java --class-path=a --add-opens a/b=c -javaagent:a.jar=x Main", "Main"},
                 {"java -server -jar /opt/app.jar x", "app.jar"},
                 {"java -jar -Dkey=x app.jar x", "app.jar"},
                 {"java -p mods -m shop/shop.Main x", "shop/shop.Main"},
                 {"java --module=shop x", "shop"},
                 {"java --source 17 src/Job.java x", "Job.java"},
                 {"java Main @x", "Main"}});
}

TEST(ScriptName, IsNodesScript) {
  ExpectScripts({{"node server.js x", "server.js"},
                 {"node -r dotenv --require=b --import c --max-old-space-size=64 a.mjs", "a.mjs"},
                 {"node --require @acme/trace --no-warnings --inspect=9229 a.js", "a.js"},
                 {"nodejs --inspect -- a.js -e x", "a.js"}});
}

TEST(ScriptName, IsAShellsScript) {
  ExpectScripts({{"bash deploy.sh x", "deploy.sh"},
                 {"bash -euo pipefail +x -O extglob a.sh x", "a.sh"},
                 {"bash --norc --rcfile rc a.sh", "a.sh"},
                 {"dash -e - a.sh", "a.sh"},
                 {"sh +o errexit -- a.sh -c x", "a.sh"},
                 {"zsh-5.9 -f --emulate sh a.zsh", "a.zsh"}});
}

TEST(ScriptName, IsTheScriptOfOtherInterpreters) {
  ExpectScripts({{"perl -wT -I lib -Ilib -Mstrict a.pl x", "a.pl"},
                 {"perl5.36.0 -0777 -lan -F: -i.e -CSD a.pl x", "a.pl"},
                 {"ruby3.1 -W0 -W:no-deprecated -r json -Ilib --yjit --disable gems a.rb", "a.rb"},
                 {"php8.2 -d key=x -c php.ini -n artisan x", "artisan"},
                 {"php -q -f a.php x", "a.php"},
                 {"lua5.4 -W -l socket a.lua", "a.lua"},
                 {"tclsh8.6 -encoding utf-8 a.tcl x", "a.tcl"},
                 {"mawk -v key=x -F , -f a.awk x", "a.awk"}});
}

TEST(ScriptName, IsFoundWhateverTheInterpretersVersion) {
  for (const std::string binary :
       {"python", "python2", "python3.6m", "python3.13t", "pypy-c", "pypy3.9-c",
        "platform-python3.6", "perl5.36-x86_64-linux-gnu"}) {
    EXPECT_EQ(Script("/bin/" + binary + " a x"), "a") << binary;
  }
  EXPECT_EQ(ScriptOf({"dash", "sh", ArgumentsOf("-sh a.sh")}), "a.sh");
  EXPECT_EQ(ScriptOf({"busybox", "sh", ArgumentsOf("/bin/sh a.sh")}), "a.sh");
}

TEST(ScriptName, IsAbsentForOtherPrograms) {
  ExpectNone({"mysql x", "sha256sum x", "python3-config x", "node_exporter x", "php-fpm8.2 x",
              "sh1ft x", "javac x", "/bin/cat /x/cat"});
  EXPECT_EQ(ScriptOf({"busybox", "wget", ArgumentsOf("wget x")}), "");
  EXPECT_EQ(ScriptOf({"curl", "curl", ArgumentsOf("python3 x")}), "");
}

TEST(ScriptName, IsNeverCodeOrWhatFollowsIt) {
  ExpectNone({"python3 -c x y", "python3 -uc x y", "python3 -cx y",    "python3 -W e -c x",
              "node -e x y",    "node -p x",       "node -pe x",       "node --eval=x y",
              "bash -c x y",    "bash -ec x y",    "bash -ce x",       "bash +c x",
              "bash -oc a x",   "sh -c -- x",      "zsh -fc x",        "perl -e x y",
              "perl -lne x y",  "perl -E x",       "perl -0x1Fne x y", "perl -i~-e x",
              "perl -w~-e x",   "ruby -e x y",     "ruby -W0e x",      "php -r x y",
              "php -R x",       "lua -e x y",      "awk x y",          "awk -- x"});
}

TEST(ScriptName, IsAbsentWhenCodeComesFromStandardInput) {
  ExpectNone({"python3", "python3 - x", "python3 -- - x", "node - x", "bash -s x", "sh -es -- x",
              "perl - x", "ruby - x", "php -- x", "tclsh -a x", "bash /dev/stdin x",
              "bash /dev/fd/63 x"});
}

TEST(ScriptName, IsAbsentAfterAnUnknownOption) {
  ExpectNone({"python3 -Z x a.py", "python3 --new x a.py", "java --new x Main", "java -new x Main",
              "node --new x a.js", "node --new=x a.js", "bash --new x a.sh", "zsh -O a.sh x",
              "bash -rcfile x a.sh", "perl -d:x a.pl", "ruby --new x a.rb"});
}

TEST(ScriptName, IsAbsentAfterAFileOfArguments) {
  ExpectNone({"java @options x", "java @options -jar x", "java -cp @options x"});
}

TEST(ScriptName, IsAbsentAfterANewTitle) {
  for (const std::string& arguments :
       {"gunicorn: master [x]\0\0\0"s, "my-workers\0x\0"s, "python3 a.py\0x\0"s,
        "python3\0\0\0x\0"s, "python3\0-u\0\0x\0"s, "python3\0    \0"s, "perl\0x\0"s, "python3"s,
        ""s}) {
    EXPECT_EQ(ScriptOf({"python3.11", "python3", arguments}), "") << Printable(arguments);
  }
}

TEST(ScriptName, IsTheFileWithTheShebangLine) {
  EXPECT_EQ(ScriptOf({"python3.11", "job", ArgumentsOf("/usr/bin/python3 ./job x")}), "job");
  EXPECT_EQ(ScriptOf({"perl", "job", ArgumentsOf("/bin/perl -w~-T /bin/job x")}), "job");
  EXPECT_EQ(
      ScriptOf({"guile", "a-rather-long-n", ArgumentsOf("/bin/guile -s /a-rather-long-name")}),
      "a-rather-long-name");
}

TEST(ScriptName, IsNoArgumentThatAProcessNamedItselfAfter) {
  EXPECT_EQ(ScriptOf({"server", "tenant", ArgumentsOf("/bin/server --name tenant")}), "");
  EXPECT_EQ(ScriptOf({"python3", "", ArgumentsOf("/bin/python3 a.py https://bob:x@db/")}), "a.py");
  EXPECT_EQ(ScriptOf({"server", "", ArgumentsOf("/bin/server https://bob:x@db/")}), "");
  EXPECT_EQ(ScriptOf({"python3", "tenant", ArgumentsOf("/bin/python3 a.py /q/tenant")}), "a.py");
  EXPECT_EQ(ScriptOf({"server", "tenant", ArgumentsOf("/bin/server run /q/tenant")}), "");
}

TEST(ScriptName, IsNoArgumentOfAShellThatReadsStandardInput) {
  ExpectNone({"dash -o stdin x", "zsh -f -o shinstdin x", "zsh +o NO_SHIN_STD_IN x"});
}

TEST(ScriptName, IsWholeOrAbsent) {
  const std::string longest(kLongestScriptName, 'a');
  EXPECT_EQ(Script("python3 /dir/" + longest), longest);
  ExpectNone({"python3 b" + longest, "python3 -m b" + longest, "python3 a\nb", "python3 -m a=b",
              "node .", "python3 -m", "java -cp"});
  EXPECT_EQ(ScriptOf({"python3", "python3", "python3\0cut-sho"s}), "");
}

TEST(ScriptName, DoesNotDependOnTheScriptsOwnArguments) {
  const std::vector<std::string> words = {"-u",   "-W", "-m", "-c", "-e", "-o", "--",  "-", "-cp",
                                          "-jar", "-r", "-I", "-f", "-x", "a",  "b/c", "@d"};
  std::mt19937 random(1);
  int found = 0;
  for (const std::string program : {"python3", "java", "node", "bash", "perl", "ruby", "php"}) {
    for (int round = 0; round < 500; ++round) {
      std::string line = program;
      std::string script;
      for (int i = 0; i < 6; ++i) {
        const std::string next = Script(line += " " + words[random() % words.size()]);
        ASSERT_TRUE(script.empty() || next == script) << line;
        script = next;
      }
      found += !script.empty();
    }
  }
  EXPECT_GT(found, 300);
}

}  // namespace
}  // namespace profd
