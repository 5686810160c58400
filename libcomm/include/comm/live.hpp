// What the running jobs of this host are doing: what comm-top shows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <comm/settings.hpp>

namespace comm::live {

/// Tagged messages, those of collectives included, and mail. A large one counts in full once it is offered.
/// Puts and gets are not counted.
struct traffic {
  /// Their number.
  std::uint64_t messages = 0;
  /// Their lengths together.
  std::uint64_t bytes = 0;
};

/// One rank's dealings with one peer.
struct peer {
  /// The rank, or from the job's size up one of the first 4,096 processes that were started apart.
  int number = 0;
  /// "connecting", "connected" or "lost".
  std::string state;
  /// The transports for messages and for remote memory; empty if there is none.
  std::string link;
  /// See `link`.
  std::string memory;
  /// Since the start.
  traffic sent;
  /// Since the start.
  traffic received;
  /// What waits here for credit, and frames of any kind that wait for room in the link.
  traffic backlog;
  /// Tagged messages from the peer that no receive has matched.
  traffic unexpected;
  /// Bytes that may still be sent: with tags or collectives, whichever is less, and to the actor that was last mailed
  /// or last returned credit.
  std::uint64_t tag_credit = 0;
  /// See `tag_credit`.
  std::uint64_t mail_credit = 0;
};

/// Something that a rank has started, and that has not ended.
struct wait {
  /// An operation, such as "recv", "send", "put" or "allreduce"; "collective", for a step of one; "reply", to an
  /// actor's request; "mail", that waits for credit; or a few words on any other.
  std::string what;
  /// Nothing for any source, and where no one peer is awaited.
  std::optional<int> peer;
  /// Nothing for any tag.
  std::optional<std::uint64_t> tag;
  /// The actor that waits for the reply, or that the mail is for.
  std::optional<std::uint64_t> actor;
  /// The length of the memory.
  std::uint64_t bytes = 0;
};

/// One process of a job.
struct rank {
  /// Its rank in the job.
  int number = 0;
  /// Its process id.
  int pid = 0;
  /// Its host's name.
  std::string host;
  /// Its program's name.
  std::string program;
  /// "starting", "held" for a debugger, "working", "finished" and serving the others, or "ending".
  std::string phase;
  /// What its loop does: "running", "asleep", "handler", "callback", "away" in the application's own code, or
  /// "stopped".
  std::string activity;
  /// About how long ago the loop last turned.
  duration since_last_turn{};
  /// Actor ids, or 0: whose handler runs, and the root.
  std::uint64_t actor = 0;
  /// See `actor`.
  std::uint64_t root = 0;
  /// Those that it has dealt with.
  std::vector<peer> peers;
  /// At most 4,096. A request that has timed out is listed until its answer comes or its actor ends.
  std::vector<wait> waits;
};

/// A job with ranks on this host.
struct job {
  /// The same on all of the job's hosts.
  std::string id;
  /// Its ranks on all hosts.
  int size = 0;
  /// What has started it, such as "comm-run".
  std::string launcher;
  /// The time since its start.
  duration age{};
  /// Those that live on this host.
  std::vector<rank> ranks;
};

/// What `look` gives.
struct survey {
  /// The oldest first.
  std::vector<job> jobs;
  /// The pids of ranks whose libcomm is too different from this one to be read.
  std::vector<int> unreadable;
};

/// Reads the ranks that the kernel lets the caller look into: those of the same user, and for root all. They take no
/// part in it, so they may be busy or stopped. Figures that change meanwhile may disagree with each other.
/// Any thread. Throws `comm::error` if /proc cannot be read.
survey look();

}  // namespace comm::live
