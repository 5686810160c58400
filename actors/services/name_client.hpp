#pragma once

#include <comm/names.hpp>

#include "actors/services/name_server.hpp"

namespace comm::detail {

void put_interface(byte_writer& out, const actor_interface& lines);
actor_interface get_interface(byte_reader& in);

/// A rank's dealings with names: it keeps those that it has published, and puts queries to the name server. When that
/// dies, it brings both to the next one.
class name_client {
public:
  /// Has `drop_if_ended(name)` called when the actor ends.
  using end_watcher = std::function<exit_watch(caf::abstract_actor& actor, const std::string& name)>;

  name_client(const runtime& env, actor_directory& directory, control_rpc& rpc, end_watcher watch);

  async_op publish(const std::string& name, const caf::strong_actor_ptr& actor, const actor_interface& offered,
                   const completion_handler& reply);
  async_op unpublish(const std::string& name, const completion_handler& reply);
  async_op lookup(int peer, const std::string& name, if_missing policy, actor_interface wanted, actor_slot found,
                  const completion_handler& reply);
  void drop_if_ended(const std::string& name);

  /// For the verbs that concern names. Throws `comm::error`.
  async_op serve(int peer, verb what, bytes_view body, const completion_handler& reply);
  /// Before the `control_rpc` hangs up.
  void on_rank_lost(int rank);
  void clear();

private:
  struct publication {
    caf::strong_actor_ptr actor;
    /// The name and the record, as the name server is sent them.
    bytes claim;
    exit_watch watch;
    bool is_granted = false;
  };

  struct question {
    verb what;
    bytes body;
    caf::strong_actor_ptr mentioned;
    completion_handler reply;
    async_op asking;
  };

  async_op ask_server(question fresh);
  void put(std::uint64_t number);
  void release(const std::string& name);
  [[nodiscard]] caf::strong_actor_ptr actor_in(bytes_view record) const;

  actor_directory& directory_;
  control_rpc& rpc_;
  end_watcher watch_;
  name_server table_;
  int server_rank_ = 0;
  std::map<std::string, publication> published_;
  std::map<std::uint64_t, question> questions_;
  std::uint64_t last_question_ = 0;
};

}  // namespace comm::detail
