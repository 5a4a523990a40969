// Under ThreadSanitizer the real header gives maps two more members, which the installed library
// does not know of, so reflection on a map would crash.
#pragma once

#include <version>  // The standard library must still notice the sanitizer.

#pragma push_macro("__SANITIZE_THREAD__")
#undef __SANITIZE_THREAD__
#include_next <google/protobuf/map_field.h>
#pragma pop_macro("__SANITIZE_THREAD__")
