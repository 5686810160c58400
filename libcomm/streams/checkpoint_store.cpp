#include "libcomm/streams/checkpoint_store.hpp"

#include "libcomm/key.hpp"

namespace comm::detail {
namespace {

constexpr const char* manifest_key = "manifest";
constexpr const char* layout = "a pipeline's checkpoint";

std::string key_for(checkpoint_id of, std::uint64_t part) {
  return std::to_string(of.number % 2) + '/' + std::to_string(part);
}

/// Gathers the outcomes of calls, which come on one thread.
struct countdown {
  /// True after the last.
  bool count(const status& outcome) {
    if (failure.ok()) failure = outcome;
    return --left == 0;
  }

  std::size_t left;
  status failure{};
  checkpoint_store::parts found{};
};

}  // namespace

// The name of a kind of keyed actor has no zero byte, and their shards have low numbers.
checkpoint_store::checkpoint_store(const store_options& options, const std::string& plan_name)
    : kind_{std::string{"pipeline"} + '\0' + plan_name},
      shard_{static_cast<std::uint32_t>(fingerprint_of(bytes_of_text(kind_))) | 1U << 31},
      queue_{options} {}

void checkpoint_store::open(std::function<void(status, std::uint64_t)> done) {
  queue_.add_kind(kind_, layout, [done = std::move(done)](const status& outcome, const store_queue::kind_info& info) {
    done(outcome, info.store_id);
  });
}

void checkpoint_store::take_over(std::uint64_t epoch, on_read done) {
  const auto calls = std::make_shared<countdown>(countdown{2});
  change({{"fence", std::nullopt}}, epoch, [calls](const status& outcome) { calls->count(outcome); });
  queue_.read(kind_, manifest_key, [calls, done = std::move(done)](const status& outcome, std::optional<bytes> row) {
    calls->count(outcome);
    if (row) calls->found[0] = buffer::adopt(std::move(*row));
    done(calls->failure, std::move(calls->found));
  });
}

void checkpoint_store::write_manifest(const manifest& whole, on_done done) {
  const buffer row = whole.encode();
  change({{manifest_key, bytes{row.data(), row.data() + row.size()}}}, whole.id.epoch, std::move(done));
}

void checkpoint_store::write(checkpoint_id of, const parts& given, on_done done) {
  std::vector<std::pair<std::string, std::optional<bytes>>> rows;
  for (const auto& [part, data] : given) {
    bytes row(sizeof of + data.size());
    std::memcpy(row.data(), &of, sizeof of);
    copy_bytes(row.data() + sizeof of, data.data(), data.size());
    rows.emplace_back(key_for(of, part), std::move(row));
  }
  change(std::move(rows), of.epoch, std::move(done));
}

void checkpoint_store::erase(const manifest& outdated, std::uint64_t epoch, on_done done) {
  std::vector<std::pair<std::string, std::optional<bytes>>> rows;
  for (const std::uint64_t part : outdated.parts) rows.emplace_back(key_for(outdated.id, part), std::nullopt);
  change(std::move(rows), epoch, std::move(done));
}

void checkpoint_store::change(std::vector<std::pair<std::string, std::optional<bytes>>> rows, std::uint64_t epoch,
                              on_done done) {
  if (rows.empty()) return done({});
  const auto calls = std::make_shared<countdown>(countdown{rows.size()});
  for (auto& [key, row] : rows)
    queue_.write({kind_, std::move(key), std::move(row), shard_, epoch}, [calls, done](const status& outcome) {
      if (calls->count(outcome)) done(calls->failure);
    });
}

void checkpoint_store::read(checkpoint_id of, const std::vector<std::uint64_t>& wanted, on_read done) {
  if (wanted.empty()) return done({}, {});
  const auto calls = std::make_shared<countdown>(countdown{wanted.size()});
  for (const std::uint64_t part : wanted)
    queue_.read(kind_, key_for(of, part), [calls, done, of, part](status outcome, const std::optional<bytes>& row) {
      byte_reader in{row ? bytes_view{*row} : bytes_view{}};
      if (in.get<checkpoint_id>() != of && outcome.ok())
        outcome = {errc::protocol_error, "a part of checkpoint " + std::to_string(of.number) + " is missing"};
      calls->found[part] = buffer::copy_of(in.rest());
      if (calls->count(outcome)) done(calls->failure, std::move(calls->found));
    });
}

}  // namespace comm::detail
