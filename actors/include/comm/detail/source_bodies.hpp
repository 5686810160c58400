// The sources that libcomm brings: the lines of files and of pipes, and ranges.
#pragma once

#include <comm/detail/function_bodies.hpp>
#include <comm/detail/line_input.hpp>
#include <comm/line.hpp>

namespace comm::detail {

/// Calls `parse` for up to `most` lines of a block. Gives how much it has used.
template <class Out>
extent parse_lines(const line_block& block, auto& parse, batch& out, std::size_t most, std::uint64_t first_number = 0) {
  emitter<Out> emit{items_in<Out>(out)};
  const char* const start = block.text.data();
  const char* const end = start + block.text.size();
  const char* at = start;
  std::size_t count = 0;
  for (; at < end && count != most; ++count) {
    const auto* found = static_cast<const char*>(std::memchr(at, '\n', end - at));
    std::string_view text{at, found != nullptr ? found : end};
    if (text.ends_with('\r')) text.remove_suffix(1);
    // Also within a file, as after `cat`.
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    const line next{text, block.file, block.offset + static_cast<std::size_t>(at - start),
                    first_number != 0 ? first_number + count : 0};
    call_checked([&] { return std::invoke(parse, next, emit); });
    at = found != nullptr ? found + 1 : end;
  }
  return {count, static_cast<std::size_t>(at - start)};
}

template <class Out, class Given>
class file_lines_body final : public tickless_body<Given> {
public:
  file_lines_body(const body_setup& setup, const Given& given, const std::vector<std::string>& paths)
      : tickless_body<Given>{setup, given},
        files_{paths, setup.survey, {setup.which.index, setup.which.count}, setup.partitions} {}

  std::optional<std::size_t> read(batch& out, std::size_t most) override {
    const std::optional<line_block> block = files_.next();
    if (!block) return std::nullopt;
    const extent used = parse_lines<Out>(*block, this->function_, out, most);
    files_.consume(used.bytes);
    return used.items;
  }
  input_share* share() noexcept override { return &files_.share(); }
  void flush(outputs /*out*/) override { files_.share().skip_rest(); }
  void save(state_writer& out) override { files_.share().save(out.common().out); }
  void restore(decoder& in, std::optional<std::size_t> /*shard*/) override { files_.share().restore(in.in); }

private:
  line_files files_;
};

/// The first replica reads all, as pipes cannot be shared out.
template <class Out, class Given>
class piped_lines_body final : public tickless_body<Given> {
public:
  piped_lines_body(const body_setup& setup, const Given& given, const std::vector<std::string>& paths)
      : tickless_body<Given>{setup, given}, pipes_{setup.which.index == 0 ? paths : std::vector<std::string>{}} {}

  bool fetch() override {
    const std::optional<line_block> block = pipes_.next();
    if (!block) return false;
    if (block->offset == 0) next_number_ = 1;
    next_number_ += parse_lines<Out>(*block, this->function_, parsed_, unlimited.items, next_number_).items;
    return true;
  }
  void deposit(batch& out) override {
    out.take(parsed_, 0, parsed_.size());
    parsed_.clear();
  }

private:
  line_pipes pipes_;
  batch_of<Out> parsed_;
  std::uint64_t next_number_ = 1;
};

/// Each replica walks the whole range, or jumps if it can, and takes its share of the elements.
template <class Range>
class range_body final : public stage_body {
  using item = std::ranges::range_value_t<Range>;
  /// Reading a view may change it, so each replica has a copy.
  using holder = std::conditional_t<std::ranges::view<Range>, Range, const Range&>;

public:
  range_body(const body_setup& setup, const std::shared_ptr<const Range>& range)
      : owner_{range},
        range_{*range},
        share_{{size_of(range_)},
               chunk_for(size_of(range_), setup.which.count),
               {setup.which.index, setup.which.count},
               setup.partitions} {}

  static std::uint64_t size_of(auto& range) {
    if constexpr (std::ranges::sized_range<Range>)
      return std::ranges::size(range);
    else
      return input_share::unknown_size;
  }

  std::optional<std::size_t> read(batch& out, std::size_t most) override {
    if (at_ == end_) share_.end_here();
    const std::optional<input_span> span = at_ != end_ ? share_.next() : std::nullopt;
    if (!span) return std::nullopt;
    if (span->begin == span->end) return 0;
    std::ranges::advance(at_, static_cast<std::ranges::range_difference_t<Range>>(span->begin - place_), end_);
    for (place_ = span->begin; place_ < std::min(span->end, span->begin + most) && at_ != end_; ++place_, ++at_)
      items_in<item>(out).push_back(*at_);
    share_.reach(place_);
    return place_ - span->begin;
  }
  input_share* share() noexcept override { return &share_; }
  void flush(outputs /*out*/) override { share_.skip_rest(); }
  void save(state_writer& out) override { share_.save(out.common().out); }
  void restore(decoder& in, std::optional<std::size_t> /*shard*/) override { share_.restore(in.in); }

private:
  /// Small enough for each replica to have some.
  static std::uint64_t chunk_for(std::uint64_t size, int replicas) {
    return std::clamp<std::uint64_t>(size / replicas / 16, 1, 4096);
  }

  const std::shared_ptr<const Range> owner_;
  holder range_;
  input_share share_;
  decltype(std::ranges::begin(range_)) at_ = std::ranges::begin(range_);
  decltype(std::ranges::end(range_)) end_ = std::ranges::end(range_);
  std::uint64_t place_ = 0;
};

/// A checksum of the size and of the elements, which `save_next` encodes one by one until it gives false.
std::string survey_elements(std::uint64_t size, const std::function<bool(encoder&)>& save_next);

/// A view may be endless or costly to read, so only its first elements count.
template <class Range>
std::string survey_range(const Range& given) {
  using item = std::ranges::range_value_t<Range>;
  std::conditional_t<std::ranges::view<Range>, Range, const Range&> range = given;
  auto at = std::ranges::begin(range);
  std::size_t left = !storable<item> ? 0 : std::ranges::view<Range> ? 16 : unlimited.items;
  return survey_elements(range_body<Range>::size_of(range), [&]([[maybe_unused]] encoder& out) {
    if (left-- == 0 || at == std::ranges::end(range)) return false;
    if constexpr (storable<item>) out.save<item>(*at);
    ++at;
    return true;
  });
}

/// The function of a source for a range that can be walked only once.
template <class Range>
class single_pass {
public:
  explicit single_pass(std::shared_ptr<Range> range) : range_{std::move(range)} {}

  std::optional<std::ranges::range_value_t<Range>> operator()() {
    // The step waits for the next element, so it must not hold this one back.
    at_ ? void(++*at_) : void(at_.emplace(std::ranges::begin(*range_)));
    if (*at_ == std::ranges::end(*range_)) return std::nullopt;
    return std::ranges::iter_move(*at_);
  }

private:
  std::shared_ptr<Range> range_;
  std::optional<std::ranges::iterator_t<Range>> at_;
};

}  // namespace comm::detail
