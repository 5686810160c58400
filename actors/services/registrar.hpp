#pragma once

#include <optional>
#include <set>

#include "actors/services/switchboard.hpp"

namespace comm::detail {

/// The job's table of names, in use on the lowest living rank. When that dies, the next one rebuilds the table from
/// what each rank restores, and answers nothing before it has heard from all.
///
/// A name's owner is asked before the name is given out or refused, so that whoever has seen an actor end also finds
/// its name free.
class registrar {
public:
  registrar(switchboard& board, int rank, int size);

  /// A record is opaque here.
  undo claim(int owner, const std::string& name, bytes_view record, answer reply);
  undo find(const std::string& name, bool waits, answer reply);
  void release(int owner, const std::string& name);

  void restore(int owner, const std::string& name, bytes_view record);
  /// The rank has restored all its names, or is lost.
  void stop_awaiting(int rank);
  void on_loss(int rank);

private:
  struct entry {
    int owner = -1;
    bytes record;
    /// Tells a name's holders apart.
    std::uint64_t serial = 0;
  };

  struct query {
    answer reply;
    std::optional<entry> claimed;
    bool waits = false;
    bool is_checking = false;
    /// The holder that its owner has vouched for since this query came.
    std::uint64_t vouched_for = 0;
  };

  using query_key = std::pair<std::string, std::uint64_t>;

  undo add(const std::string& name, query fresh);
  void consider(const query_key& key);
  void grant(const std::string& name, entry holder);

  switchboard& board_;
  std::set<int> awaited_;
  std::map<std::string, entry> names_;
  std::map<query_key, query> queries_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace comm::detail
