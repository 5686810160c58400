// Stands in for Yama, which many kernels lack, in the program that links it. It records what PR_SET_PTRACER names, and
// refuses `process_vm_readv` until `admit_any`.
#pragma once

#include <string>

namespace comm::test::mock_yama {

/// As an MPI library does in every rank.
void admit_any();
/// "nobody", "anybody" or a pid.
std::string ptracer();

}  // namespace comm::test::mock_yama
