#pragma once

#include <optional>
#include <set>

#include "actors/services/control_rpc.hpp"

namespace comm::detail {

/// The job's table of names, in use on the lowest living rank. When that dies, the next one rebuilds the table from
/// what each rank restores, and answers nothing before it has heard from all.
///
/// A name's owner is asked before the name is given out or refused, so that whoever has seen an actor end also finds
/// its name free.
class name_server {
public:
  name_server(control_rpc& rpc, int rank, int size);

  /// A record is opaque here. `actor` is the one that it names.
  async_op claim(int owner, const std::string& name, bytes_view record, caf::strong_actor_ptr actor,
                 completion_handler reply);
  async_op find(const std::string& name, bool waits, completion_handler reply);
  void release(int owner, const std::string& name);

  void restore(int owner, const std::string& name, bytes_view record, caf::strong_actor_ptr actor);
  /// The rank has restored all its names, or is lost.
  void stop_awaiting(int rank);
  void on_loss(int rank);
  void clear();

private:
  struct entry {
    int owner = -1;
    bytes record;
    /// Held, so that it can be passed on even if its owner lets go meanwhile.
    caf::strong_actor_ptr actor;
    /// Tells a name's holders apart.
    std::uint64_t serial = 0;
  };

  struct query {
    completion_handler reply;
    std::optional<entry> claimed;
    bool waits = false;
    bool is_checking = false;
    /// The holder that its owner has vouched for since this query came.
    std::uint64_t vouched_for = 0;
  };

  using query_key = std::pair<std::string, std::uint64_t>;

  async_op add(const std::string& name, query fresh);
  void consider(const query_key& key);
  void grant(const std::string& name, entry holder);

  control_rpc& rpc_;
  std::set<int> awaited_;
  std::map<std::string, entry> names_;
  std::map<query_key, query> queries_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace comm::detail
