// The `container` field that several of the API's messages have.
#pragma once

#include "lib/base/text.h"
#include "lib/recording/container.h"
#include "profd/v1/common.pb.h"

namespace profd {

// The field is unset for what is in no container.
template <typename Message>
void SetContainer(Message& message, const Container& container) {
  if (container == Container()) return message.clear_container();
  v1::Container& out = *message.mutable_container();
  out.set_id(container.id);
  out.set_name(container.name);
  out.set_image(container.image);
  out.set_namespace_(container.pod_namespace);
  out.set_pod(container.pod_name);
}

inline Container ContainerFrom(const v1::Container& message) {
  return {Printable(message.id()), Printable(message.name()), Printable(message.image()),
          Printable(message.namespace_()), Printable(message.pod())};
}

}  // namespace profd
