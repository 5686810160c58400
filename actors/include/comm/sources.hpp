// Where streams start. <comm/pipeline.hpp> includes it; see docs/pipelines.md and docs/streams.md.
#pragma once

#include <comm/detail/source_bodies.hpp>
#include <comm/stream.hpp>

namespace comm {

/// Starts a plan. `next()` gives a `std::optional` item, and nothing at the end. It may block. If it still does when
/// the pipeline has ended, its thread is left behind, so it must own whatever it uses.
template <class F>
auto source(std::string name, F next, stage_options options = {}) {
  using result = std::invoke_result_t<detail::function_of<F>&>;
  static_assert(detail::codec::is_a<result, std::optional>, "comm pipeline: a source must return a std::optional");
  using out = typename result::value_type;
  return detail::stream_access::after<out>(
      {.name = std::move(name),
       .kind = detail::stage_kind::source,
       .options = std::move(options),
       .make_body = detail::body_maker<detail::source_body<out, F>>(std::move(next)),
       .obstacle = "cannot give its items again: only comm::lines of files and comm::from of a forward range can"});
}

/// The lines of files, which the replicas share out by byte ranges. `parse(const comm::line&, comm::emitter<Out>&)`
/// makes items of each. With "-" for standard input, or a pipe, among the `paths`, one replica reads all in turn.
template <class Out, class F>
stream<Out> lines(std::string name, std::vector<std::string> paths, F parse, stage_options options = {}) {
  constexpr bool fits = std::is_invocable_v<detail::function_of<F>&, const line&, emitter<Out>&>;
  static_assert(fits, "comm pipeline: the function of lines must take a const comm::line& and a comm::emitter<Out>&");
  static_assert(!detail::names_flush<detail::object_of<detail::function_of<F>>>(),
                "comm pipeline: the function of lines has no flush");
  detail::stage_spec first{.name = std::move(name), .kind = detail::stage_kind::reader, .options = std::move(options)};
  first.files = paths;
  if constexpr (fits) {
    if (const auto pipe = std::ranges::find_if(paths, detail::is_stream); pipe != paths.end()) {
      first.kind = detail::stage_kind::source;
      first.make_body = detail::body_maker<detail::piped_lines_body<Out, F>>(std::move(parse), paths);
      first.obstacle = "reads " + (*pipe == "-" ? "standard input" : *pipe) + ", which cannot be read again";
    } else {
      detail::set_purity(first, detail::is_pure<F, const line, emitter<Out>&>);
      first.make_body = detail::body_maker<detail::file_lines_body<Out, F>>(std::move(parse), paths);
      first.survey = std::bind_front(detail::survey_files, paths);
    }
  }
  return detail::stream_access::after<Out>(std::move(first));
}

/// The lines as they are, without their ends.
stream<std::string> lines(std::string name, std::vector<std::string> paths, stage_options options = {});

/// The elements of a range, which the plan keeps: move a large container into it. Every rank must give the same. The
/// replicas share out a forward range, whose steps must not block. Any other is read once, on a thread of one rank.
template <std::ranges::input_range Range>
auto from(std::string name, Range range, stage_options options = {}) {
  using item = std::ranges::range_value_t<Range>;
  const auto kept = std::make_shared<Range>(std::move(range));
  if constexpr (std::ranges::forward_range<Range> && std::is_copy_constructible_v<item>) {
    return detail::stream_access::after<item>(
        {.name = std::move(name),
         .kind = detail::stage_kind::reader,
         .options = std::move(options),
         .make_body = detail::body_maker<detail::range_body<Range>>(std::shared_ptr<const Range>{kept}),
         .survey = [kept] { return detail::survey_range(*kept); }});
  } else {
    if (options.ranks.by != rank_choice::rule::one && options.ranks.listed.size() != 1)
      throw error{errc::invalid_argument, "stage \"" + name + "\" cannot be replicated: its range is read only once"};
    return source(std::move(name), factory{[kept] { return detail::single_pass<Range>{kept}; }}, std::move(options));
  }
}

}  // namespace comm
