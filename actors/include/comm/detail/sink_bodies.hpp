// The sinks that libcomm brings: a file, and a value.
#pragma once

#include <comm/detail/function_bodies.hpp>
#include <comm/detail/result_file.hpp>

namespace comm::detail {

template <class In, class Format>
class file_sink_body final : public stage_body {
public:
  file_sink_body(const body_setup& setup, const Format& format, const std::string& path)
      : format_{format},
        file_{path, {setup.has_checkpoints ? std::optional{setup.survey} : std::nullopt, setup.is_durable}},
        waits_for_commit_{setup.has_checkpoints} {}

  flow process(batch& in, outputs /*out*/, step_counter& counter) override {
    for (const In& item : items_in<In>(in)) {
      if (!counter.step()) break;
      file_.add_line(std::invoke(format_, item));
    }
    if (!waits_for_commit_) commit(true);
    return flow::go_on;
  }
  void flush(outputs /*out*/) override {
    if (waits_for_commit_) return;
    commit(true);
    file_.close();
  }

  void on_barrier(outputs /*out*/) override { sealed_ = file_.pending(); }
  void save(state_writer& out) override {
    // An old file goes before the first checkpoint, so that no recovery has to shorten it.
    file_.write(0);
    std::size_t shard = 0;
    for (const std::string_view piece : file_.save(out.common().out, keys::shards))
      out.shard(shard++).out.put_raw(bytes_of_text(piece));
  }
  void restore(decoder& in, std::optional<std::size_t> shard) override {
    shard ? file_.restore_piece(in.in.get_raw(in.in.rest().size())) : file_.restore(in.in);
  }
  void commit(bool all) override { file_.write(all ? file_.pending() : std::exchange(sealed_, 0)); }
  [[nodiscard]] std::size_t pending() const override { return file_.pending(); }

private:
  const Format format_;
  result_file file_;
  const bool waits_for_commit_;
  std::size_t sealed_ = 0;
};

template <class In, class Value, class Add>
class fold_body final : public stage_body {
public:
  fold_body(const body_setup& /*setup*/, const Value& first, const Add& add) : value_(first), add_{add} {}

  flow process(batch& in, outputs /*out*/, step_counter& counter) override {
    for (In& item : items_in<In>(in)) {
      if (!counter.step()) break;
      if constexpr (gives_value)
        value_ = std::invoke(add_, std::move(value_), static_cast<passed>(item));
      else
        std::invoke(add_, value_, static_cast<passed>(item));
    }
    return flow::go_on;
  }
  void save(state_writer& out) override { out.common().save(value_); }
  void restore(decoder& in, std::optional<std::size_t> /*shard*/) override { in.load(value_); }

private:
  using passed = std::conditional_t<
      std::is_invocable_v<const Add&, Value&, In&&> || std::is_invocable_v<const Add&, Value&&, In&&>, In&&, In&>;
  /// Only a function that takes the value by reference can change it in place.
  static constexpr bool gives_value = std::is_invocable_v<const Add&, Value&&, passed>;
  static_assert(gives_value ? std::is_invocable_r_v<Value, const Add&, Value&&, passed>
                            : requires(const Add& add, Value& value, In& item) {
                                { std::invoke(add, value, static_cast<passed>(item)) } -> std::same_as<void>;
                              },
                "comm pipeline: a fold's function takes (Value, item) and gives the new value, or takes (Value&, item) "
                "and gives nothing");

  Value value_;
  const Add add_;
};

/// Counts on the sender, so that only numbers cross.
class counting_body final : public stage_body {
public:
  explicit counting_body(const body_setup& /*setup*/) {}

  flow process(batch& in, outputs /*out*/, step_counter& counter) override {
    counter.add(in.size());
    count_ += in.size();
    return flow::go_on;
  }
  void on_barrier(outputs out) override { flush(out); }
  void flush(outputs out) override {
    if (count_ != 0) items_in<std::uint64_t>(*out[0]).push_back(std::exchange(count_, 0));
  }

private:
  std::uint64_t count_ = 0;
};

}  // namespace comm::detail
