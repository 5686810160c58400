#pragma once

#include <comm/names.hpp>

#include "actors/membership/membership_protocol.hpp"
#include "actors/services/control_rpc.hpp"

namespace comm::detail {

void put_interface(byte_writer& out, const actor_interface& lines);
actor_interface get_interface(byte_reader& in);

/// A rank's copy of the job's names, and those that it has published. The job's log decides who has a name.
///
/// A name that is found needs no other rank. One that is missing may have been granted just now, so the answer waits
/// for an entry of the log. A name gets a new holder only when all ranks know that the old one has lost it.
class name_table {
public:
  /// Has `drop_if_ended(name)` called when the actor ends.
  using end_watcher = std::function<exit_watch(caf::abstract_actor& actor, const std::string& name)>;
  /// Must lead to `on_command` later.
  using submitter = std::function<void(command_kind kind, bytes body, std::uint64_t ticket)>;

  name_table(const worker_ref& worker, control_rpc& rpc, end_watcher watch, submitter submit)
      : worker_{worker}, rpc_{rpc}, watch_{std::move(watch)}, submit_{std::move(submit)} {}

  async_op publish(const std::string& name, const caf::strong_actor_ptr& actor, const actor_interface& offered,
                   const completion_handler& reply);
  async_op unpublish(const std::string& name, const completion_handler& reply);
  async_op lookup(int peer, const std::string& name, if_missing policy, actor_interface wanted, actor_slot found,
                  const completion_handler& reply);
  void drop_if_ended(const std::string& name);

  /// For the verbs that concern names. Throws `comm::error`.
  async_op serve(verb what, bytes_view body, const completion_handler& reply);

  void on_entry(const msg::entry_applied& entry);
  void on_command(const msg::command_applied& news);
  void on_stable(std::uint64_t index);
  void on_majority(bool is_with_majority);
  void clear();

private:
  using on_applied = std::function<void(const msg::command_applied&)>;

  struct known_name {
    name_holding holding;
    /// The peer whose actor a lookup here has made a proxy for, or -1.
    int imported_from = -1;
  };

  struct publication {
    std::uint64_t serial = 0;
    caf::strong_actor_ptr actor;
    /// Other ranks may make proxies for the actor until they all know that the name is free.
    std::shared_ptr<export_table::pin> pin;
    /// The name and the record, as the log holds them.
    bytes claim;
    exit_watch watch;
    /// Empty once the name is granted.
    completion_handler reply;
    /// The claim is made again when the name changes hands.
    bool awaits_release = false;
    /// The calls of `unpublish`. They wait for the grant, of which other ranks may know before this one.
    std::vector<completion_handler> unpublishers{};
  };

  struct query {
    completion_handler reply;
    bool waits = false;
    /// This rank has seen all that was decided before the query came.
    bool is_current = false;
    bool is_asking = false;
    /// The grant that its holder has disowned.
    std::uint64_t disowned = 0;
  };
  /// A name, and a number that keeps its queries in order.
  using query_key = std::pair<std::string, std::uint64_t>;

  void submit(command_kind kind, bytes body, on_applied next);
  void when_stable(std::uint64_t index, std::function<void()> action);

  // Publishing
  /// Null if that publication has been given up.
  publication* find_own(const std::string& name, std::uint64_t serial);
  void claim(const std::string& name);
  void on_denied(const std::string& name, std::uint64_t serial);
  void release(const std::string& name);

  // Finding
  void consider(const query_key& key);
  void consider_all(const std::string& name);
  /// Null if the name is free, or its actor has ended.
  caf::strong_actor_ptr resolve(const std::string& name, known_name& known);
  void ask_holder(const query_key& key, const name_holding& holding);

  const worker_ref& worker_;
  control_rpc& rpc_;
  end_watcher watch_;
  submitter submit_;
  peer_view_ptr view_;
  std::map<std::string, known_name> names_;
  /// The entries that have freed names, until they are stable.
  std::map<std::string, std::uint64_t> freed_;
  std::map<std::string, publication> published_;
  std::map<query_key, query> queries_;
  std::map<std::uint64_t, on_applied> commands_;
  std::multimap<std::uint64_t, std::function<void()>> awaiting_stable_;
  std::uint64_t stable_ = 0;
  std::uint64_t last_serial_ = 0;
  bool is_with_majority_ = true;
};

}  // namespace comm::detail
