// libcomm-pmix.so: the only code that links PMIx.
#include <pmix.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>

#include "libcomm/bootstrap/pmix_client.hpp"

namespace comm::detail {
namespace {

void check(pmix_status_t outcome, const std::string& action) {
  if (outcome != PMIX_SUCCESS)
    throw error{errc::unreachable, "cannot " + action + " through PMIx: " + PMIx_Error_string(outcome)};
}

struct release_value {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};

/// An asynchronous PMIx call and its arguments. PMIx's thread shares ownership, because the caller may time out first.
class call {
public:
  call(const pmix_proc_t& whom, const char* option, const void* value, pmix_data_type_t type) : whom_{whom} {
    // The function of this name is missing before PMIx 4.1.3.
    PMIX_INFO_LOAD(&option_, option, value, type);
  }

  /// `start` passes on the process, the one option and the context for `finish`.
  template <class Start>
  static void begin(const std::shared_ptr<call>& self, Start start) {
    auto* context = new std::shared_ptr<call>{self};
    const pmix_status_t outcome = start(&self->whom_, &self->option_, context);
    if (outcome != PMIX_SUCCESS) finish(outcome == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : outcome, context);
  }

  static void finish(pmix_status_t outcome, void* context) {
    const std::unique_ptr<std::shared_ptr<call>> share{static_cast<std::shared_ptr<call>*>(context)};
    call& self = **share;
    const std::lock_guard lock{self.mutex_};
    self.outcome_ = outcome;
    self.done_ = true;
    self.finished_.notify_all();
  }

  pmix_status_t outcome_by(std::chrono::steady_clock::time_point end) {
    std::unique_lock lock{mutex_};
    return finished_.wait_until(lock, end, [&] { return done_; }) ? outcome_ : PMIX_ERR_TIMEOUT;
  }

private:
  pmix_proc_t whom_;
  pmix_info_t option_{};
  std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  pmix_status_t outcome_ = PMIX_SUCCESS;
};

class client final : public pmix_client {
public:
  client() {
    // PMIx's thread inherits this mask, and must not take the program's signals.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    const pmix_status_t outcome = PMIx_Init(&self_, nullptr, 0);
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    check(outcome, "reach the launcher that set PMIX_NAMESPACE");
  }
  ~client() override { PMIx_Finalize(nullptr, 0); }

  [[nodiscard]] int rank() const override { return static_cast<int>(self_.rank); }
  [[nodiscard]] int size() const override {
    return static_cast<int>(get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, "learn the job's size")->data.uint32);
  }

  bool share(const std::string& key, bytes_view value, std::chrono::nanoseconds limit) override {
    auto copy = text_of(value);
    pmix_value_t wrapped{};
    wrapped.type = PMIX_BYTE_OBJECT;
    wrapped.data.bo = {copy.data(), copy.size()};
    check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &wrapped), "publish an address");
    check(PMIx_Commit(), "publish an address");

    const bool yes = true;
    const auto fence = std::make_shared<call>(process(PMIX_RANK_WILDCARD), PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    call::begin(fence, [](auto* all, auto* option, void* context) {
      return PMIx_Fence_nb(all, 1, option, 1, call::finish, context);
    });
    const auto outcome = fence->outcome_by(std::chrono::steady_clock::now() + limit);
    if (outcome == PMIX_ERR_TIMEOUT) return false;
    check(outcome, "wait for the other ranks");
    return true;
  }

  bytes value_of(int rank, const std::string& key) override {
    const auto value = get(rank, key.c_str(), PMIX_BYTE_OBJECT, "read the address of rank " + std::to_string(rank));
    const auto data = bytes_of_text({value->data.bo.bytes, value->data.bo.size});
    return {data.begin(), data.end()};
  }

  std::vector<int> ranks_without(const std::string& key, std::chrono::seconds limit) override {
    const int seconds = static_cast<int>(limit.count());
    const auto on_value = [](pmix_status_t outcome, pmix_value_t*, void* context) { call::finish(outcome, context); };
    wanted_key_ = key;
    std::vector<std::shared_ptr<call>> lookups(size());
    for (int rank = 0; rank < std::ssize(lookups); ++rank) {
      lookups[rank] = std::make_shared<call>(process(rank), PMIX_TIMEOUT, &seconds, PMIX_INT);
      call::begin(lookups[rank], [&](auto* whom, auto* option, void* context) {
        return PMIx_Get_nb(whom, wanted_key_.c_str(), option, 1, on_value, context);
      });
    }
    const auto end = std::chrono::steady_clock::now() + limit;
    std::vector<int> missing;
    for (int rank = 0; rank < std::ssize(lookups); ++rank)
      if (lookups[rank]->outcome_by(end) != PMIX_SUCCESS) missing.push_back(rank);
    return missing;
  }

  void abort(int exit_code) override { PMIx_Abort(exit_code, "aborted by libcomm", nullptr, 0); }

private:
  [[nodiscard]] pmix_proc_t process(pmix_rank_t rank) const {
    auto other = self_;
    other.rank = rank;
    return other;
  }

  std::unique_ptr<pmix_value_t, release_value> get(pmix_rank_t rank, const char* key, pmix_data_type_t type,
                                                   const std::string& action) const {
    const auto whom = process(rank);
    pmix_value_t* found = nullptr;
    check(PMIx_Get(&whom, key, nullptr, 0, &found), action);
    std::unique_ptr<pmix_value_t, release_value> value{found};
    if (!value || value->type != type) check(PMIX_ERR_TYPE_MISMATCH, action);
    return value;
  }

  pmix_proc_t self_{};
  /// A member, because pending lookups point to it.
  std::string wanted_key_;
};

}  // namespace
}  // namespace comm::detail

extern "C" comm::detail::pmix_client* comm_pmix_connect_1() {
  return new comm::detail::client;
}
