#include "libcomm/collective/arguments.hpp"

#include <array>
#include <boost/core/demangle.hpp>

namespace comm::detail {
namespace {

constexpr std::size_t most_counts_named = 32;

constexpr std::array<std::string_view, 14> collective_names{
    "barrier",    "broadcast",      "reduce", "allreduce",      "gather", "allgather", "scatter",
    "all_to_all", "reduce_scatter", "scan",   "exclusive_scan", "dup",    "split",     "quiesce"};
constexpr std::array scalar_names{"",       "int8",   "int16",  "int32",   "int64",  "uint8",
                                  "uint16", "uint32", "uint64", "float32", "float64"};
constexpr std::array reduction_names{
    "",        "a user's operation", "sum",       "product", "min", "max", "bit_and", "bit_or",
    "bit_xor", "logical_and",        "logical_or"};

template <class Names, class Enum>
std::string name_in(const Names& names, Enum value) {
  return names.at(static_cast<std::size_t>(value));
}

bool has_root(collective kind) noexcept {
  using enum collective;
  return kind == broadcast || kind == reduce || kind == gather || kind == scatter;
}

/// The length, in bytes, that is the same on all ranks unless the call is uneven.
std::size_t agreed_size(const collective_call& call) noexcept {
  return call.kind == collective::scatter ? call.output.size() : call.input.size();
}

/// The counts that are the same on all ranks.
std::span<const std::size_t> agreed_counts(const collective_call& call) noexcept {
  if (call.kind == collective::allgather) return call.output_counts;
  if (call.kind == collective::reduce_scatter) return call.input_counts;
  return {};
}

class checker {
public:
  checker(const collective_call& call, int rank, int size)
      : call_{call},
        rank_{rank},
        size_{static_cast<std::size_t>(size)},
        input_{"input", call.input.size() / call.type.size, call.input_counts},
        output_{"output", call.output.size() / call.type.size, call.output_counts} {}

  [[nodiscard]] status check() const {
    using enum collective;
    if (call_.root < 0 || static_cast<std::size_t>(call_.root) >= size_)
      return fault("the team has ranks 0 to " + std::to_string(size_ - 1));
    if (has_root(call_.kind) && rank_ != call_.root) return {};
    if (call_.kind == gather || call_.kind == allgather || call_.kind == dup || call_.kind == split)
      return check_shares(output_, input_);
    if (call_.kind == scatter || call_.kind == reduce_scatter) return check_shares(input_, output_);
    return call_.kind == all_to_all ? check_exchange() : expect(output_, input_.length);
  }

private:
  struct side {
    const char* name;
    std::size_t length;
    const std::vector<std::size_t>& counts;
  };

  static status fault(std::string text) { return {errc::invalid_argument, std::move(text)}; }
  static std::string length_of(const side& data) {
    return std::string{"the "} + data.name + " has " + std::to_string(data.length) + " elements";
  }
  static status expect(const side& data, std::size_t length) {
    return data.length == length ? status{} : fault(length_of(data) + ", but needs " + std::to_string(length));
  }

  [[nodiscard]] status check_counts(const side& whole) const {
    if (whole.counts.size() != size_)
      return fault("there are " + std::to_string(whole.counts.size()) + " counts for " + std::to_string(size_) +
                   " ranks");
    std::size_t total = 0;
    for (const std::size_t count : whole.counts)
      if (__builtin_add_overflow(total, count, &total)) return fault("the sum of the counts overflows");
    return expect(whole, total);
  }

  [[nodiscard]] status check_shares(const side& whole, const side& own) const {
    if (!call_.uneven) return expect(whole, own.length * size_);
    const status counted = check_counts(whole);
    return counted.ok() ? expect(own, whole.counts[rank_]) : counted;
  }

  [[nodiscard]] status check_exchange() const {
    if (!call_.uneven)
      return input_.length % size_ == 0
                 ? expect(output_, input_.length)
                 : fault(length_of(input_) + ", which " + std::to_string(size_) + " ranks cannot share evenly");
    for (const side* each : {&input_, &output_})
      if (status counted = check_counts(*each); !counted.ok()) return counted;
    if (input_.counts[rank_] == output_.counts[rank_]) return {};
    return fault("it sends itself " + std::to_string(input_.counts[rank_]) + " elements, but expects " +
                 std::to_string(output_.counts[rank_]));
  }

  const collective_call& call_;
  int rank_;
  std::size_t size_;
  side input_;
  side output_;
};

}  // namespace

status check_arguments(const collective_call& call, int rank, int size) {
  return checker{call, rank, size}.check();
}

std::uint64_t tag_of(const collective_call& call, std::uint64_t sequence) noexcept {
  std::uint64_t hash = 0;
  // Each step is a bijection, so calls that differ in one value never collide.
  const auto mix = [&hash](auto value) {
    hash = (hash ^ static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  };
  const auto at_bit = [](auto value, int shift) { return static_cast<std::uint64_t>(value) << shift; };
  mix(1 | at_bit(call.kind, 8) | at_bit(call.operation, 16) | at_bit(call.type.number, 24) | at_bit(call.root, 32));
  if (call.type.number == scalar::other) mix(call.type.size);
  for (const char* letter = call.type.name; *letter != '\0'; ++letter) mix(*letter);
  mix(call.uneven ? ~std::size_t{0} : agreed_size(call));
  for (const std::size_t count : agreed_counts(call)) mix(count);
  mix(sequence);
  return hash;
}

std::string_view name_of(collective kind) {
  return collective_names.at(static_cast<std::size_t>(kind));
}

std::string describe(const collective_call& call) {
  std::string text{name_of(call.kind)};
  if (call.kind == collective::barrier || call.kind >= collective::dup) return text;
  text += " of ";
  const auto counts = agreed_counts(call);
  for (std::size_t i = 0; i < counts.size() && i < most_counts_named; ++i)
    text += (i == 0 ? "" : "+") + std::to_string(counts[i]);
  if (counts.size() > most_counts_named) text += "+...";
  if (counts.empty()) text += call.uneven ? "uneven shares of" : std::to_string(agreed_size(call) / call.type.size);
  if (call.type.number != scalar::other)
    text += " " + name_in(scalar_names, call.type.number);
  else
    text += " " + boost::core::demangle(call.type.name) + " (" + std::to_string(call.type.size) + " bytes each)";
  if (call.operation != reduction::none) text += " with " + name_in(reduction_names, call.operation);
  if (has_root(call.kind)) text += ", root " + std::to_string(call.root);
  return text;
}

}  // namespace comm::detail
