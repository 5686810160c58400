#pragma once

#include <boost/intrusive/list.hpp>
#include <list>

#include "actors/shards/kind_table.hpp"
#include "actors/shards/record.hpp"

namespace comm::detail {

/// A key that is in use on its owner: it has an actor, mail, unfinished saves or recent failures. A key that is put
/// away has only its record.
struct key_slot : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  enum class loading : std::uint8_t { needed, under_way, done };

  /// Nothing but a record would be lost with it.
  [[nodiscard]] bool is_vacant() const noexcept {
    return !actor && open_calls == 0 && !is_writing && !is_dirty && load != loading::under_way;
  }

  /// The key of its table.
  std::string_view label;
  shard_id shard = 0;
  known_kind* kind = nullptr;
  /// Mail that its actor cannot have yet.
  std::list<keyed_message> queue;
  time_point last_used;

  // Its actor
  caf::strong_actor_ptr actor;
  std::shared_ptr<state_cell> cell;
  std::uint64_t activation = 0;
  std::size_t open_calls = 0;
  /// A singleton that needs an actor even without mail.
  bool must_run = false;
  bool is_stopping = false;
  /// A move has run out of patience, so its requests and its unsaved changes may be half done.
  bool is_cut_off = false;
  /// Within the kind's `restart_period`.
  std::vector<time_point> failures;
  status last_failure;

  // Its record
  loading load = loading::needed;
  record saved;
  /// `saved` has changes that neither the disk nor the followers have been given.
  bool is_dirty = false;
  bool is_writing = false;
  /// What is on its way to the disk, and goes to the followers after that.
  bytes written;
  /// They wait for that write, and for the next.
  std::vector<waiter> after_write;
  std::vector<waiter> after_next_write;
  /// A write has failed, so the actor's state is ahead of its record, and nothing of it counts any more.
  status spoiled;
  /// The open request that may be repeated. Saves wait for its answer, so that the receipt has that.
  std::optional<receipt> repeatable;
};

}  // namespace comm::detail
