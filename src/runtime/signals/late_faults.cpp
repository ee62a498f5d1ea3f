#include "runtime/signals/late_faults.h"

#include "os/process.h"
#include "report/kernel_action.h"
#include "runtime/signals/signals.h"
#include "tag/carrier.h"

namespace sticky::runtime {
namespace {

constexpr uint64_t kFault = report::signal_bit(SIGSEGV);
constexpr uint64_t kStandIn = report::signal_bit(SIGSTKFLT);

bool faults_can_be_late() {
  return tag::roots.carrier == tag::Carrier::mte && !tag::roots.synchronous;
}

}  // namespace

uint64_t hide_mask(int how, uint64_t wanted) {
  if (!faults_can_be_late() || (wanted & kFault) == 0) return wanted;
  return (how == SIG_UNBLOCK ? wanted : wanted & ~kFault) | kStandIn;
}

uint64_t reveal_mask(uint64_t installed) {
  return faults_can_be_late() && (installed & kStandIn) != 0 ? installed | kFault : installed;
}

void expect_late_faults() {
  if (!faults_can_be_late()) return;
  hold_fault_handler();
  // The mask outlives exec.
  os::set_signal_mask(hide_mask(SIG_SETMASK, os::set_signal_mask(UINT64_MAX)));
}

bool put_off_sent_signal(const siginfo_t& info, void* context) {
  uint64_t& mask = report::mask_on_return(context);
  // If the signal has come although it is truly blocked, a call such as sigsuspend asked for it.
  if (info.si_code > 0 || reveal_mask(mask) == mask) return false;
  mask |= kFault;
  os::set_signal_mask(UINT64_MAX);
  const int process = os::process_id();
  if (info.si_code == SI_TKILL) {
    os::sys(SYS_rt_tgsigqueueinfo, process, os::thread_id(), SIGSEGV, &info);
  } else {
    os::sys(SYS_kill, process, SIGSEGV);
  }
  return true;
}

}  // namespace sticky::runtime
