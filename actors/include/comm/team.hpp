// Ranks, and collectives among them. See docs/collectives.md.
#pragma once

#include <algorithm>

#include <comm/detail/collective_call.hpp>
#include <comm/messenger.hpp>

namespace caf {
class actor;
}

namespace comm {

namespace detail {
struct team_access;
}

/// The number of elements for each rank. The shares lie one after the other, in the order of the ranks.
using counts = std::vector<std::size_t>;

/// Ranks that work together, with tags of their own. A team is a small handle: copy it freely. It is valid while
/// its job lives. One that `dup` or `split` made ends on a rank with its last handle and its last operation there.
/// `comm::messenger` says which threads may use it.
class team : public messenger {
public:
  /// An empty team, on which every call throws.
  team() noexcept = default;

  /// False for an empty team.
  explicit operator bool() const noexcept { return communicator_ != nullptr; }

  /// The caller's own, from 0.
  [[nodiscard]] int rank() const;
  /// The number of ranks.
  [[nodiscard]] int size() const;
  /// The neighbours on a ring.
  [[nodiscard]] int next() const { return (rank() + 1) % size(); }
  /// See `next`.
  [[nodiscard]] int prev() const { return (rank() + size() - 1) % size(); }

  /// The root actor of a rank; null if that rank has none. Throws `comm::error` if there is no such rank.
  [[nodiscard]] caf::actor operator[](int member) const;

  // Collectives. All ranks start the same ones in the same order; any number may be in flight. Ranges and variables
  // are borrowed until completion, and an input may overlap its output. A call succeeds only once every rank has made
  // it. Any failure, also a timeout, a cancel or a bad argument, revokes the team: that call and all later ones fail on
  // every rank, and their outputs are undefined. Ranks that disagree get `errc::mismatch`.
  //
  // Given a temporary, such as a sum or a moved vector, a broadcast or a reduction keeps it and gives the result.
  //
  // `combine` is one of <comm/reduction.hpp>, or any associative `T(const T&, const T&)`, which runs on the loop and
  // gets the lower ranks' value on its left. If it throws, the call fails with `errc::aborted`.

  /// Done when every rank has called it.
  operation<done> barrier() const;

  /// Done when all mail between the team's ranks and within them has been handled, and so has the mail that this
  /// caused. Start it when the actor has sent its last mail of a phase, and go on handling mail meanwhile.
  operation<done> quiesce() const;

  /// Copies the root's `data` to every other rank's.
  template <detail::borrowable Data>
  operation<done> broadcast(Data&& data, int root) const {
    return prepare(detail::make_collective(kind::broadcast, data, data, root));
  }
  /// Gives the root's value.
  template <detail::temporary T>
  operation<T> broadcast(T&& value, int root) const {
    return by_value(std::forward<T>(value),
                    [&](T& data) { return detail::make_collective(kind::broadcast, data, data, root); });
  }

  /// Combines the inputs element by element. Only the root's output is used.
  template <detail::borrowable In, detail::borrowable Out, class Operation>
  operation<done> reduce(In&& input, Out&& output, Operation combine, int root) const {
    return prepare(detail::make_reduction(kind::reduce, input, output, std::move(combine), root));
  }
  /// In place.
  template <detail::borrowable Data, class Operation>
  operation<done> reduce(Data&& data, Operation combine, int root) const {
    return reduce(data, data, std::move(combine), root);
  }
  /// The other ranks get their own value back.
  template <detail::temporary T, class Operation>
  operation<T> reduce(T&& value, Operation combine, int root) const {
    return reduce_value(kind::reduce, std::forward<T>(value), std::move(combine), root);
  }

  /// As `reduce`, with the same bits in every rank's output.
  template <detail::borrowable In, detail::borrowable Out, class Operation>
  operation<done> allreduce(In&& input, Out&& output, Operation combine) const {
    return prepare(detail::make_reduction(kind::allreduce, input, output, std::move(combine)));
  }
  /// In place.
  template <detail::borrowable Data, class Operation>
  operation<done> allreduce(Data&& data, Operation combine) const {
    return allreduce(data, data, std::move(combine));
  }
  /// Gives the result.
  template <detail::temporary T, class Operation>
  operation<T> allreduce(T&& value, Operation combine) const {
    return reduce_value(kind::allreduce, std::forward<T>(value), std::move(combine));
  }

  /// Gives each rank the combination of the inputs up to its own.
  template <detail::borrowable In, detail::borrowable Out, class Operation>
  operation<done> scan(In&& input, Out&& output, Operation combine) const {
    return prepare(detail::make_reduction(kind::scan, input, output, std::move(combine)));
  }
  /// In place.
  template <detail::borrowable Data, class Operation>
  operation<done> scan(Data&& data, Operation combine) const {
    return scan(data, data, std::move(combine));
  }
  /// Gives the result.
  template <detail::temporary T, class Operation>
  operation<T> scan(T&& value, Operation combine) const {
    return reduce_value(kind::scan, std::forward<T>(value), std::move(combine));
  }

  /// As `scan`, without the rank's own input. Rank 0's output stays as it was.
  template <detail::borrowable In, detail::borrowable Out, class Operation>
  operation<done> exclusive_scan(In&& input, Out&& output, Operation combine) const {
    return prepare(detail::make_reduction(kind::exclusive_scan, input, output, std::move(combine)));
  }
  /// In place.
  template <detail::borrowable Data, class Operation>
  operation<done> exclusive_scan(Data&& data, Operation combine) const {
    return exclusive_scan(data, data, std::move(combine));
  }
  /// Rank 0 gets value-initialised elements, such as zeros.
  template <detail::temporary T, class Operation>
  operation<T> exclusive_scan(T&& value, Operation combine) const {
    T output = value;
    std::ranges::fill(detail::elements_of(output), detail::element_of<T>{});
    return reduce_apart(kind::exclusive_scan, std::forward<T>(value), std::move(output), std::move(combine));
  }

  /// As `allreduce`, but each rank gets only its share of the result.
  template <detail::borrowable In, detail::borrowable Out, class Operation>
  operation<done> reduce_scatter(In&& input, Out&& output, Operation combine) const {
    return prepare(detail::make_reduction(kind::reduce_scatter, input, output, std::move(combine)));
  }
  /// With shares of different sizes.
  template <detail::borrowable In, detail::borrowable Out, class Operation>
  operation<done> reduce_scatter(In&& input, counts shares, Out&& output, Operation combine) const {
    auto call = detail::make_reduction(kind::reduce_scatter, input, output, std::move(combine));
    return prepare(detail::with_counts(std::move(call), std::move(shares), {}));
  }
  /// Gives this rank's share.
  template <detail::plain_value T, class Operation>
  operation<std::vector<T>> reduce_scatter(std::vector<T>&& values, Operation combine) const {
    std::vector<T> share(values.size() / size());
    return reduce_apart(kind::reduce_scatter, std::move(values), std::move(share), std::move(combine));
  }

  /// Joins the inputs in the root's output. Only the root's `output` and `shares` are used.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> gather(In&& input, Out&& output, int root) const {
    return prepare(detail::make_collective(kind::gather, input, output, root));
  }
  /// With shares of different sizes.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> gather(In&& input, Out&& output, counts shares, int root) const {
    return prepare(
        detail::with_counts(detail::make_collective(kind::gather, input, output, root), {}, std::move(shares)));
  }

  /// Joins the inputs in every rank's output.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> allgather(In&& input, Out&& output) const {
    return prepare(detail::make_collective(kind::allgather, input, output));
  }
  /// With shares of different sizes.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> allgather(In&& input, Out&& output, counts shares) const {
    return prepare(detail::with_counts(detail::make_collective(kind::allgather, input, output), {}, std::move(shares)));
  }

  /// Gives each rank its share of the root's input. Only the root's `input` and `shares` are used.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> scatter(In&& input, Out&& output, int root) const {
    return prepare(detail::make_collective(kind::scatter, input, output, root));
  }
  /// With shares of different sizes.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> scatter(In&& input, counts shares, Out&& output, int root) const {
    return prepare(
        detail::with_counts(detail::make_collective(kind::scatter, input, output, root), std::move(shares), {}));
  }

  /// Share `j` of rank `i`'s input becomes share `i` of rank `j`'s output.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> all_to_all(In&& input, Out&& output) const {
    return prepare(detail::make_collective(kind::all_to_all, input, output));
  }
  /// With shares of different sizes.
  template <detail::borrowable In, detail::borrowable Out>
  operation<done> all_to_all(In&& input, counts to_each, Out&& output, counts from_each) const {
    auto call = detail::make_collective(kind::all_to_all, input, output);
    return prepare(detail::with_counts(std::move(call), std::move(to_each), std::move(from_each)));
  }

  /// Gives a team of the same ranks, with tags and collectives of its own.
  operation<team> dup() const;
  /// As `dup`, for the ranks that give the same `color`, ordered by `key` and then by their rank here. A negative
  /// color gives an empty team.
  operation<team> split(int color, int key) const;
  /// These two put it in `result`, which is borrowed until completion.
  operation<done> dup(team& result) const;
  /// As `dup(result)`.
  operation<done> split(int color, int key, team& result) const;

private:
  friend struct detail::team_access;
  using kind = detail::collective;

  operation<done> prepare(detail::collective_call&& call) const;
  template <class T, class MakeCall>
  operation<T> by_value(T&& value, MakeCall make_call) const {
    detail::boxed<detail::value_storage<T>> kept{std::in_place, std::forward<T>(value)};
    return give<T>(make_call(kept.content->value), std::move(kept.holder));
  }
  template <class T, class Operation>
  operation<T> reduce_value(kind which, T&& value, Operation combine, int root = 0) const {
    return by_value(std::forward<T>(value),
                    [&](T& data) { return detail::make_reduction(which, data, data, std::move(combine), root); });
  }
  template <class T, class Operation>
  operation<T> reduce_apart(kind which, T&& input, T&& output, Operation combine) const {
    detail::boxed<detail::value_with_input<T>> kept{std::in_place, std::forward<T>(output), std::forward<T>(input)};
    return give<T>(detail::make_reduction(which, kept.content->input, kept.content->value, std::move(combine)),
                   std::move(kept.holder));
  }
  template <class T>
  operation<T> give(detail::collective_call&& call, buffer&& holder) const {
    call.owns_memory = true;
    return operation<T>{prepare(std::move(call)), std::move(holder)};
  }

  explicit team(std::shared_ptr<const detail::communicator> members) noexcept : messenger{std::move(members)} {}
};

/// For logs, such as "rank 1 of 4".
std::string to_string(const team& members);

}  // namespace comm
