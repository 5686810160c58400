// What is kept of a key, on its two ranks and on disk. docs/store-format.md describes the bytes.
#pragma once

#include <optional>
#include <unordered_set>

#include "actors/shards/keyed_message.hpp"
#include "actors/shards/label.hpp"

namespace comm::detail {

/// Shows that the state has the effect of a request that may be repeated.
struct receipt {
  call_id call;
  bool is_from_client = false;
  /// Empty if the request was still open, or if the answer names actors.
  bytes answer{};
};

struct record {
  std::optional<bytes> state;
  /// Oldest first.
  std::vector<receipt> receipts;

  /// Empty if there is nothing to keep. `out` is scratch.
  [[nodiscard]] bytes encode(byte_writer& out) const;
  /// Throws `comm::error`.
  static record decode(bytes_view data);

  /// Null if there is none.
  [[nodiscard]] receipt* find(const call_id& call);
  /// Its caller has had an answer since, so this copy of the request was delayed on an abandoned way.
  [[nodiscard]] bool is_stale(const call_id& call) const;
  /// Adds it, and drops the receipts for requests that can come no more.
  void add(receipt fresh, const view& members);
};

/// One shard's encoded records by their labels, with one allocation for each beside the table's own.
class record_table {
public:
  /// Empty if there is none.
  [[nodiscard]] bytes_view find(std::string_view label) const;
  /// An empty record erases the label.
  void put(std::string_view label, bytes_view data);
  void clear() { decltype(entries_){}.swap(entries_); }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const entry& each : entries_) visit(each.label(), each.data());
  }

private:
  class entry {
  public:
    entry(std::string_view label, bytes_view data);

    [[nodiscard]] std::string_view label() const noexcept {
      return {reinterpret_cast<const char*>(memory_.get()), label_size_};
    }
    [[nodiscard]] bytes_view data() const noexcept { return {memory_.get() + label_size_, data_size_}; }
    // NOLINTNEXTLINE(*-explicit-constructor): lets the table be searched by a label
    operator std::string_view() const noexcept { return label(); }
    /// False if the size differs.
    bool overwrite(bytes_view data) const noexcept;

  private:
    std::unique_ptr<std::byte[]> memory_;  // NOLINT(*-avoid-c-arrays)
    std::uint32_t label_size_;
    std::uint32_t data_size_;
  };

  struct by_label {
    using is_transparent = void;
    std::size_t operator()(std::string_view label) const noexcept { return hash_key(label, 1); }
    bool operator()(std::string_view a, std::string_view b) const noexcept { return a == b; }
  };

  std::unordered_set<entry, by_label, by_label> entries_;
};

}  // namespace comm::detail
