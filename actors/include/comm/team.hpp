#pragma once

#include <comm/messenger.hpp>

namespace caf {
class actor;
}

namespace comm {

namespace detail {
struct team_access;
}

/// Ranks that work together, with tags of their own. A team is a small handle: copy it freely. It is valid while
/// its job lives.
class team : public messenger {
public:
  /// An empty team, on which every call throws.
  team() noexcept = default;

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// The neighbours on a ring.
  [[nodiscard]] int next() const { return (rank() + 1) % size(); }
  [[nodiscard]] int prev() const { return (rank() + size() - 1) % size(); }

  /// The root actor of a rank; null if that rank has none. Throws `comm::error` if there is no such rank.
  [[nodiscard]] caf::actor operator[](int member) const;

private:
  friend struct detail::team_access;

  explicit team(const detail::scope* members) noexcept : messenger{members} {}
};

}  // namespace comm
