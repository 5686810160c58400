// The kinds of keyed actor that a rank knows. One is ready when this rank has declared it, its store is open, and both
// fit the job's first declaration of that name.
#pragma once

#include "actors/shards/shard_port.hpp"

namespace comm::detail {

struct known_kind {
  /// Nothing while only mail has named it.
  std::optional<keyed_kind> declared;
  /// Null without a directory.
  store_queue* store = nullptr;
  /// Nothing until it is ready or has failed.
  std::optional<status> outcome;
  /// The log entry that has declared it.
  std::uint64_t since = 0;
  /// The encoding of `State{}`.
  bytes first_state;
  /// For a singleton: the epoch of its shard in which this rank has last started it.
  std::uint64_t started_in = 0;

  std::optional<std::uint64_t> store_id;
  bool is_submitted = false;
  std::vector<waiter> waiters;

  [[nodiscard]] const keyed_options& options() const noexcept { return declared->options; }
};

class kind_table {
public:
  /// `on_settled` is called when a kind gets its outcome.
  kind_table(shard_port& port, std::function<void(known_kind&)> on_settled)
      : port_{port}, on_settled_{std::move(on_settled)} {}

  void add(keyed_kind declared);
  /// A kind that this rank does not declare in time fails, until it does.
  known_kind& find(std::string_view name);
  void when_settled(std::string_view name, waiter then);
  /// This rank or another has declared it.
  [[nodiscard]] bool exists(std::string_view name) const;

  void on_entry();
  void on_opened(const msg::store_opened& news);

  template <class Visit>
  void for_each_ready(Visit visit) {
    for (auto& [name, each] : kinds_)
      if (each.outcome && each.outcome->ok()) visit(each);
  }

private:
  void advance(const std::string& name, known_kind& kind);
  void open_store(const std::string& name, known_kind& kind);
  void declare(const std::string& name, std::uint64_t store_id, const std::string& layout);
  void settle(const std::string& name, known_kind& kind, const status& outcome);
  [[nodiscard]] const kind_declaration* declaration_of(const std::string& name) const;

  shard_port& port_;
  std::function<void(known_kind&)> on_settled_;
  std::map<std::string, known_kind, std::less<>> kinds_;
  /// By directory.
  std::map<std::string, store_queue> stores_;
  bool has_asked_for_shards_ = false;
};

}  // namespace comm::detail
