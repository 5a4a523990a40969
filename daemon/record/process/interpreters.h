// How each interpreter reads its command line, as far as it takes to find its script.
#pragma once

#include <string_view>

namespace profd {

// An option that is not listed may take a value or hold code, so nothing after it is a script.
// That is also how -c and -e are refused. Lists of words are separated by spaces, and a word that
// ends in * stands for any with that start.
struct Interpreter {
  std::string_view programs;  // The names of its binary, without a version.

  // Options that are a whole word.
  std::string_view flag_words;
  std::string_view value_words;   // Followed by a value. "--name" may also be "--name=value".
  std::string_view module_words;  // The same, and the value is the answer.

  // Options of one letter, of which several may follow one dash.
  std::string_view flags;
  std::string_view values;    // The value is the rest of the word, or else the next word.
  std::string_view suffixes;  // The value is the rest of the word, even if that is empty.
  char module = 0;            // The value names a module...
  char file = 0;              // ...or the script.

  std::string_view last_options;  // Words after which the script comes.
  bool shell = false;             // Options may start with +, and a value is always the next word.
  bool takes_code = false;        // Its first plain word is code, not a file.
};

// By the name of a binary, such as "python3.11". Null for any other program.
const Interpreter* FindInterpreter(std::string_view name);

bool ListHas(std::string_view list, std::string_view word);

}  // namespace profd
