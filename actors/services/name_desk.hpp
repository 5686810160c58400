#pragma once

#include <comm/names.hpp>

#include "actors/services/registrar.hpp"

namespace comm::detail {

void put_interface(byte_writer& out, const actor_interface& lines);
actor_interface get_interface(byte_reader& in);

/// A rank's dealings with names: it keeps those that it has published, and puts queries to the registrar. When that
/// dies, it brings both to the next one.
class name_desk {
public:
  /// Has `drop_if_ended(name)` called when the actor ends.
  using end_watcher = std::function<void(caf::abstract_actor& actor, const std::string& name)>;

  name_desk(node& home, switchboard& board, end_watcher watch);

  undo publish(const std::string& name, const caf::strong_actor_ptr& actor, const actor_interface& offered,
               const answer& reply);
  undo unpublish(const std::string& name, const answer& reply);
  undo lookup(int peer, const std::string& name, if_missing policy, actor_interface wanted, actor_slot found,
              const answer& reply);
  void drop_if_ended(const std::string& name);

  /// For the verbs that concern names. Throws `comm::error`.
  undo serve(int peer, verb what, bytes_view body, const answer& reply);
  /// Before the switchboard hangs up.
  void on_rank_lost(int rank);
  void clear();

private:
  struct publication {
    caf::strong_actor_ptr actor;
    /// The name and the record, as the registrar is sent them.
    bytes claim;
    worker_id worker = 0;
    bool is_granted = false;
  };

  struct question {
    verb what;
    bytes body;
    worker_id mentioned;
    answer reply;
    undo asking;
  };

  undo ask_registrar(question fresh);
  void put(std::uint64_t number);
  void release(const std::string& name);
  answer introducing(const answer& reply);

  node& node_;
  switchboard& board_;
  end_watcher watch_;
  registrar table_;
  int registrar_rank_ = 0;
  std::map<std::string, publication> published_;
  std::map<std::uint64_t, question> questions_;
  std::uint64_t last_question_ = 0;
};

}  // namespace comm::detail
