// The interface of the PMIx plug-in. The plug-in does not link libcomm, so it may use only what headers define.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <comm/detail/bytes.hpp>
#include <comm/status.hpp>

namespace comm::detail {

/// A connection to the launcher's PMIx server, with PMIx's own thread. Its calls throw `comm::error`.
class pmix_client {
public:
  pmix_client() = default;
  pmix_client(const pmix_client&) = delete;
  pmix_client& operator=(const pmix_client&) = delete;
  virtual ~pmix_client() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Publishes a value that is not empty, and waits for all ranks to do so. False if `limit` passes first.
  virtual bool share(const std::string& key, bytes_view value, std::chrono::nanoseconds limit) = 0;
  virtual bytes value_of(int rank, const std::string& key) = 0;
  /// The ranks whose value the server cannot produce within `limit`.
  virtual std::vector<int> ranks_without(const std::string& key, std::chrono::seconds limit) = 0;
  virtual void abort(int exit_code) = 0;
};

/// The caller owns the result. The number in the name is raised with every change to this file.
using pmix_connector = pmix_client*();
inline constexpr const char* pmix_connector_name = "comm_pmix_connect_1";

}  // namespace comm::detail
