#pragma once

#include <unordered_map>

#include "transports/ofi/registration_cache.hpp"

namespace comm::detail::ofi {

/// The meaning of a `remote_key`.
struct exposure_key {
  remote_place data;
  /// The word of the owner's guard table that holds `cookie` for as long as the exposure stands.
  std::uint32_t guard;
  /// Not 0 if `data` can be read without a fault until the reader says that it is done, also after a withdrawal.
  std::uint32_t stays_readable;
  std::uint64_t cookie;
};

/// Memory that peers may read or write. Withdrawing clears a guard word, which peers read around their accesses.
/// Pinned pages stay registered until the release, so that an access under way does not fault.
class exposures {
public:
  using guard_word = std::uint64_t;
  static constexpr std::size_t capacity = 16384;

  enum class purpose : std::uint8_t {
    region,  ///< any peer may come with the key at any time
    offer,   ///< one peer fetches it, and says when it is done
  };

  exposures(fabric_endpoint& target, registration_cache& cache);

  [[nodiscard]] remote_place guard_table() const noexcept { return guards_.remote; }
  std::optional<remote_key> expose(std::span<std::byte> memory, access mode, purpose use);
  void withdraw(const remote_key& key);
  void release(const remote_key& key);
  void release_all();

private:
  struct entry {
    std::uint64_t cookie;
    shared_registration registered;
  };

  [[nodiscard]] bool knows(const exposure_key& key) const;
  void set_guard(std::uint32_t index, guard_word value) const;

  fabric_endpoint& target_;
  registration_cache& cache_;
  block guards_;
  /// By guard.
  std::unordered_map<std::uint32_t, entry> entries_;
  std::vector<std::uint32_t> free_guards_;
  std::uint64_t last_cookie_ = 0;
};

/// The driver releases all of `table` when it ends, since regions must close before their endpoint and domain.
/// From then on the registrar exposes nothing.
std::unique_ptr<memory_registrar> make_registrar(std::weak_ptr<exposures> table, exposures::purpose use);

}  // namespace comm::detail::ofi
