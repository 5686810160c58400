// The bootstrap backends that `make_bootstrap` chooses from. Each throws `comm::error`.
#pragma once

#include "libcomm/bootstrap/bootstrap.hpp"

namespace comm::detail {

/// Null in a process that only inherited a rank's variables.
std::unique_ptr<bootstrap> join_comm_run(const settings& config, std::string_view uri_text);

std::unique_ptr<bootstrap> join_rendezvous(const settings& config);
std::unique_ptr<bootstrap> join_pmix(const settings& config);
std::unique_ptr<bootstrap> join_pmi(const settings& config);

/// Whether `PMI_FD` names an inherited socket that no job has used yet.
bool has_pmi_socket();

}  // namespace comm::detail
