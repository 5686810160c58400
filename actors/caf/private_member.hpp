#pragma once

namespace comm::detail::compat {

/// Defines `pointer_to(Tag)`, which gives a pointer to a private member of CAF's. C++ checks no access in the arguments
/// of an explicit instantiation. `Tag` declares that function as its friend.
template <class Tag, auto Member>
struct private_member {
  friend auto pointer_to(Tag /*tag*/) { return Member; }
};

}  // namespace comm::detail::compat
