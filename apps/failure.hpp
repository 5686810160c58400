#pragma once

#include <exception>

#include <comm/status.hpp>

namespace app {

/// Turns an exception into a message for the user. std::bad_alloc's own text is only its name.
inline comm::status failure_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const comm::error& problem) {
    return problem.status();
  } catch (const std::bad_alloc&) {
    return {comm::errc::exhausted, "out of memory"};
  } catch (const std::exception& problem) {
    return {comm::errc::aborted, problem.what()};
  }
}

}  // namespace app
