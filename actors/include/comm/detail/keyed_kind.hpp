// What <comm/keyed.hpp> hands to the library: a kind of keyed actor and its state, without their types.
#pragma once

#include <comm/detail/type_table.hpp>
#include <comm/keyed_options.hpp>
#include <comm/peer.hpp>

namespace comm::detail {

struct keyed_home;
struct client_link;

/// A key's state in one activation, which is the life of one actor.
class state_cell {
public:
  state_cell() = default;
  state_cell(const state_cell&) = delete;
  state_cell& operator=(const state_cell&) = delete;
  virtual ~state_cell() = default;

  virtual void encode(encoder& out) const = 0;
  virtual void decode(decoder& in) = 0;
  virtual void reset() = 0;

  void save();
  void erase();
  [[nodiscard]] pending<void> saved() const;

  std::shared_ptr<keyed_home> home;
  std::uint64_t activation = 0;
  std::string key;
};

template <class State>
class state_cell_for final : public state_cell {
public:
  void encode(encoder& out) const override {
    if constexpr (!std::is_same_v<State, no_state>) out.save(value);
  }
  void decode(decoder& in) override {
    if constexpr (!std::is_same_v<State, no_state>) in.load(value);
  }
  void reset() override { value = State{}; }

  State value{};
};

struct keyed_kind {
  keyed_options options;
  /// Empty for `no_state`.
  std::string layout{};
  std::function<std::shared_ptr<state_cell>()> make_state{};
  std::function<caf::strong_actor_ptr(caf::actor_system&, std::shared_ptr<state_cell>)> spawn{};
  /// Its one key is empty, and its actor runs without waiting for mail.
  bool is_singleton = false;
};

enum class delivery_promise : std::uint8_t { at_most_once, once };

/// Where the handles of one kind send their mail.
struct keyed_target {
  std::shared_ptr<keyed_home> home;
  /// Null within the job.
  std::shared_ptr<const client_link> link;
  std::string kind;

  [[nodiscard]] caf::strong_actor_ptr handle_for(std::string_view key, delivery_promise promise) const;
  [[nodiscard]] pending<void> ready() const;
};

keyed_target target_for(const team& members, std::shared_ptr<const client_link> link, std::string kind);
void declare_kind(const team& members, keyed_kind kind);
std::shared_ptr<const client_link> open_link(const team& members, std::vector<std::string> addresses, std::string key,
                                             duration patience);
std::optional<std::string> key_behind(const caf::strong_actor_ptr& handle);

}  // namespace comm::detail
