// Orders and cuts the lists in answers.
#pragma once

#include <google/protobuf/repeated_field.h>

#include <algorithm>
#include <functional>

namespace profd {

// Equal ones keep their order.
template <typename Message, typename Size>
void SortLargestFirst(google::protobuf::RepeatedPtrField<Message>& list, Size size) {
  std::stable_sort(list.pointer_begin(), list.pointer_end(),
                   [&](const Message* a, const Message* b) {
                     return std::invoke(size, *a) > std::invoke(size, *b);
                   });
}

// Leaves the largest first. Returns how many it dropped.
template <typename Message, typename Size>
size_t KeepLargest(google::protobuf::RepeatedPtrField<Message>& list, size_t most, Size size) {
  SortLargestFirst(list, size);
  size_t dropped = 0;
  for (; static_cast<size_t>(list.size()) > most; ++dropped) list.RemoveLast();
  return dropped;
}

}  // namespace profd
