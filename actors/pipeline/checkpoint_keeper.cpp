#include "actors/pipeline/checkpoint_keeper.hpp"

#include "actors/runtime/job_store.hpp"

namespace comm::detail {
namespace {

/// Parts go to another rank in messages of about this size, one at a time.
constexpr std::size_t copy_size = std::size_t{4} << 20;
constexpr std::size_t parts_per_fetch = 64;

void put_id(std::vector<std::uint64_t>& numbers, checkpoint_id id) {
  numbers.insert(numbers.end(), {id.job, id.epoch, id.number});
}

checkpoint_id id_in(std::span<const std::uint64_t> numbers) {
  expect_of_peer(numbers.size() >= 3);
  return {numbers[0], numbers[1], numbers[2]};
}

}  // namespace

checkpoint_store& checkpoint_shelf::store_for(const pipeline_actor& user) {
  if (store) return *store;
  store_options options = job_store_in(user.plan().options.directory, user.env());
  options.verifies = user.part().place == 0;
  return *(store = std::make_unique<checkpoint_store>(options, user.part().attempt->store_name));
}

starting_point starting_point::in(const pipeline_message& roster) {
  expect_of_peer(roster.numbers.size() >= 4 && roster.numbers.size() % 2 == 0);
  starting_point start{id_in(roster.numbers), roster.numbers[3], {}};
  for (std::size_t at = 4; at < roster.numbers.size(); at += 2)
    start.holders[roster.numbers[at]] = roster.numbers[at + 1];
  return start;
}

void starting_point::add_to(pipeline_message& roster) const {
  put_id(roster.numbers, id);
  roster.numbers.push_back(store_id);
  for (const auto& [part, place] : holders) roster.numbers.insert(roster.numbers.end(), {part, place});
}

checkpoint_keeper::checkpoint_keeper(pipeline_actor& director, sender to_coordinator)
    : director_{director},
      plan_{director.plan()},
      shelf_{*director.part().attempt->shelf},
      has_directory_{!plan_.options.directory.empty()},
      to_coordinator_{std::move(to_coordinator)} {}

checkpoint_id checkpoint_keeper::id_of(std::uint64_t number) const {
  return {director_.part().attempt->job, director_.part().attempt->epoch, number};
}

/// Each of its checkpoints is a list of its id and its parts.
void checkpoint_keeper::add_to(pipeline_message& hello) const {
  if (!shelf_.newest_manifest.empty()) hello.parts[part_id{0, part_id::kind::manifest}.bits()] = shelf_.newest_manifest;
  for (const auto& [id, parts] : shelf_.kept) {
    put_id(hello.numbers, id);
    hello.numbers.push_back(parts.size());
    for (const auto& [part, data] : parts) hello.numbers.push_back(part);
  }
}

void checkpoint_keeper::on_message(pipeline_message& message) {
  switch (message.kind) {
    case pipeline_verb::fetch: return on_fetch(message);
    case pipeline_verb::copy: return on_copy(message);
    case pipeline_verb::copied: return copy_more();
    case pipeline_verb::barrier:
      gathering_ = message.number;
      if (is_restored_) send_barrier();
      return;
    case pipeline_verb::snapshot: {
      replica_state& from = replicas_.at(message.edge);
      if (message.number == 0) {
        from.last = message.parts;
      } else {
        from.number = message.number;
        from.snapshot = std::move(message.parts);
      }
      return store_if_whole();
    }
    case pipeline_verb::manifest:
      expect_of_peer(message.parts.size() == 1);
      shelf_.newest_manifest = message.parts.begin()->second;
      return to_coordinator_({.kind = pipeline_verb::noted, .number = message.number});
    case pipeline_verb::commit: return commit(message.number);
    case pipeline_verb::committed:
      if (--commits_left_ == 0) to_coordinator_(std::move(message));
      return;
    default: expect_of_peer(false);
  }
}

// Going back

bool checkpoint_keeper::is_needed(std::uint64_t part) const {
  const part_id id = part_id::from(part);
  expect_of_peer(id.stage < plan_.users_stages);
  const placed_stage& stage = plan_.stages[id.stage];
  const auto index = stage.index_at(director_.part().place);
  return index && (id.what != part_id::kind::shard || keys::owner_of(id.index, stage.places.size()) == *index);
}

void checkpoint_keeper::restore(const pipeline_message& roster, std::function<void(state_parts)> then) {
  expect_of_peer(roster.actors.size() == plan_.replicas + plan_.ranks.size());
  directors_.assign(roster.actors.begin() + static_cast<std::ptrdiff_t>(plan_.replicas), roster.actors.end());
  start_ = starting_point::in(roster);
  on_restored_ = std::move(then);
  // Another rank may have begun this attempt's first checkpoint already.
  std::erase_if(shelf_.kept, [&](const auto& each) { return each.first != start_.id && each.first < id_of(0); });
  if (start_.id.number == 0) shelf_.newest_manifest = {};
  for (const auto& [part, place] : start_.holders)
    if (is_needed(part) && (has_directory_ || !shelf_.kept[start_.id].contains(part))) to_fetch_.push_back(part);
  if (!has_directory_) return fetch_more();

  shelf_.store_for(director_).open(director_.on_success<std::uint64_t>([this](std::uint64_t store_id) {
    if (store_id != start_.store_id)
      throw error{errc::mismatch, plan_.options.directory + " is another directory here than on " + plan_.rank_name(0) +
                                      ": all ranks must see the same"};
    shelf_.store->read(start_.id, std::exchange(to_fetch_, {}),
                       director_.on_success<state_parts>(std::bind_front(&checkpoint_keeper::on_restored, this)));
  }));
}

void checkpoint_keeper::fetch_more() {
  if (to_fetch_.empty()) {
    state_parts own;
    for (const auto& [part, place] : start_.holders)
      if (is_needed(part)) own[part] = shelf_.kept[start_.id].at(part);
    return on_restored(std::move(own));
  }
  const std::uint64_t holder = start_.holders.at(to_fetch_.back());
  expect_of_peer(holder < directors_.size());
  pipeline_message request{.kind = pipeline_verb::fetch, .actors = {director_.handle()}};
  put_id(request.numbers, start_.id);
  for (std::size_t count = 0;
       count < parts_per_fetch && !to_fetch_.empty() && start_.holders.at(to_fetch_.back()) == holder; ++count) {
    request.numbers.push_back(to_fetch_.back());
    to_fetch_.pop_back();
  }
  director_.dispatch(directors_[holder], std::move(request));
}

void checkpoint_keeper::on_fetch(const pipeline_message& request) {
  const checkpoint_id id = id_in(request.numbers);
  expect_of_peer(request.actors.size() == 1);
  pipeline_message answer{.kind = pipeline_verb::copy};
  put_id(answer.numbers, id);
  for (const std::uint64_t part : std::span{request.numbers}.subspan(3)) {
    expect_of_peer(shelf_.kept[id].contains(part));
    answer.parts[part] = shelf_.kept[id][part];
  }
  director_.dispatch(request.actors[0], std::move(answer));
}

/// One that answers a fetch names no sender.
void checkpoint_keeper::on_copy(pipeline_message& copy) {
  shelf_.kept[id_in(copy.numbers)].merge(copy.parts);
  expect_of_peer(!copy.actors.empty() || on_restored_);
  if (copy.actors.empty()) return fetch_more();
  director_.dispatch(copy.actors[0], {.kind = pipeline_verb::copied});
}

void checkpoint_keeper::on_restored(state_parts parts) {
  is_restored_ = true;
  std::exchange(on_restored_, {})(std::move(parts));
  if (gathering_) send_barrier();
}

// Taking one

void checkpoint_keeper::send_barrier() {
  for (const auto& [stage, each] : replicas_)
    if (plan_.stages[stage].spec->kind == stage_kind::reader)
      director_.dispatch(each.actor, {.kind = pipeline_verb::barrier, .number = *gathering_});
  store_if_whole();
}

void checkpoint_keeper::store_if_whole() {
  const auto has_saved = [&](const auto& each) { return each.second.number == *gathering_ || each.second.last; };
  if (!is_restored_ || !gathering_ || !std::ranges::all_of(replicas_, has_saved)) return;
  const std::uint64_t number = *std::exchange(gathering_, {});
  state_parts all;
  for (auto& [stage, each] : replicas_)
    all.merge(each.number == number ? std::exchange(each.snapshot, {}) : state_parts{*each.last});
  stored_ = {.kind = pipeline_verb::stored, .number = number};
  for (const auto& [part, data] : all) stored_.numbers.push_back(part);
  if (has_directory_)
    return shelf_.store->write(id_of(number), all, director_.on_success<>([this] { to_coordinator_(stored_); }));
  if (directors_.size() > 1) to_copy_ = all;
  shelf_.kept[id_of(number)].merge(all);
  copy_more();
}

/// On another host if there is one.
const caf::actor& checkpoint_keeper::second_rank() const {
  const std::size_t own = director_.part().place;
  const std::vector<std::uint64_t>& hosts = director_.part().attempt->hosts;
  std::vector<std::size_t> elsewhere;
  for (std::size_t place = 0; place < hosts.size(); ++place)
    if (hosts[place] != hosts[own]) elsewhere.push_back(place);
  return directors_[elsewhere.empty() ? (own + 1) % hosts.size() : elsewhere[own % elsewhere.size()]];
}

void checkpoint_keeper::copy_more() {
  if (to_copy_.empty()) return to_coordinator_(stored_);
  pipeline_message copy{.kind = pipeline_verb::copy, .actors = {director_.handle()}};
  put_id(copy.numbers, id_of(stored_.number));
  for (std::size_t size = 0; size < copy_size && !to_copy_.empty();)
    size += copy.parts.insert(to_copy_.extract(to_copy_.begin())).position->second.size();
  director_.dispatch(second_rank(), std::move(copy));
}

void checkpoint_keeper::commit(std::uint64_t number) {
  std::erase_if(shelf_.kept, [&](const auto& each) { return each.first != id_of(number); });
  for (const auto& [stage, each] : replicas_) {
    if (plan_.stages[stage].spec->kind != stage_kind::sink || plan_.stages[stage].spec->files.empty()) continue;
    director_.dispatch(each.actor, {.kind = pipeline_verb::commit, .number = number});
    ++commits_left_;
  }
  if (commits_left_ == 0) to_coordinator_({.kind = pipeline_verb::committed, .number = number});
}

}  // namespace comm::detail
