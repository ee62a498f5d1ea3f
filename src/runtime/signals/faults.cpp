#include "runtime/signals/faults.h"

#include <ucontext.h>

#include "access/access.h"
#include "heap/lookup.h"
#include "isolate/isolate.h"
#include "report/ending.h"
#include "report/report.h"
#include "runtime/compiled/compiled.h"
#include "runtime/fork.h"
#include "runtime/signals/hiding.h"
#include "runtime/signals/late_faults.h"
#include "runtime/signals/wiped_pointer.h"
#include "tag/carrier.h"

namespace sticky::runtime {
namespace {

using report::Access;
using report::Fault;
using report::Kind;

// SEGV_PKUERR, SEGV_MTEAERR and SEGV_MTESERR, which older headers lack.
constexpr int kKeyFault = 4;
constexpr int kLateTagFault = 8;
constexpr int kTagFault = 9;
constexpr size_t kWidestAccess = 64;

#if defined(__x86_64__)

Access direction_of(const mcontext_t& machine) {
  constexpr greg_t kWrite = 2;
  return (machine.gregs[REG_ERR] & kWrite) != 0 ? Access::write : Access::read;
}

#else

// The kernel appends records to the registers, and one of them has the exception's syndrome.
Access direction_of(const mcontext_t& machine) {
  struct Record {
    uint32_t magic;
    uint32_t size;
    uint64_t syndrome;
  };
  constexpr uint32_t kSyndromeMagic = 0x45535201;
  constexpr uint64_t kDataAbort = 0x24;
  constexpr uint64_t kWrite = 1 << 6;
  constexpr uint64_t kCacheMaintenance = 1 << 8;
  const uintptr_t start = address_of(machine.__reserved);
  for (size_t offset = 0; offset + sizeof(Record) <= sizeof machine.__reserved;) {
    const auto& record = *pointer_to<const Record>(start + offset);
    if (record.size == 0) break;
    if (record.magic == kSyndromeMagic && ((record.syndrome >> 26) & 0x3f) == kDataAbort) {
      return (record.syndrome & (kWrite | kCacheMaintenance)) == kWrite ? Access::write
                                                                        : Access::read;
    }
    offset += record.size;
  }
  return Access::unknown;
}

#endif

bool diagnose_global(uintptr_t pointer, Fault& fault) {
  heap::Object object;
  if (!find_global(pointer, object)) return false;
  if (pointer - object.start < object.size) return false;
  fault.kind = pointer < object.start ? Kind::global_underflow : Kind::global_overflow;
  fault.address = pointer;
  fault.subject = object;
  return true;
}

// The address may be the good start of an access whose end is in another granule.
bool diagnose_tag_fault(uintptr_t pointer, Fault& fault) {
  if (heap::remaining(pointer) == heap::kNotOurs) return false;
  if (!heap::diagnose(pointer, kWidestAccess, fault)) {
    fault.kind = Kind::tag_mismatch;
    fault.address = pointer;
  }
  return true;
}

// For a fault on one of our pages or tags.
bool diagnose_address(const siginfo_t& info, Fault& fault) {
  const uintptr_t pointer = address_of(info.si_addr);
  if (!heap::diagnose(pointer, 1, fault) && !diagnose_global(pointer, fault) &&
      !(info.si_code == SEGV_MAPERR && heap::diagnose_runaway(pointer, fault)) &&
      !(info.si_code == kTagFault && diagnose_tag_fault(pointer, fault))) {
    return false;
  }
  fault.access = direction_of(static_cast<const ucontext_t*>(fault.context)->uc_mcontext);
  fault.length = 0;  // the processor does not say
  return true;
}

bool end_with_report(const Fault& fault, void* context) {
  report::report_crash(fault);
  die_on_return(SIGSEGV, context);
  return true;
}

STICKY_NOINLINE bool explain(const siginfo_t& info, void* context) {
  Fault fault{.context = context, .signal_info = &info};
  if (!diagnose_address(info, fault)) return false;
  return isolate::survive_fault(fault) || end_with_report(fault, context);
}

// Whether the processor may have refused an address that no process can have. x86-64 and emulators
// give no address then. The signal is SIGBUS if the address was in rbp, or on arm64 is misaligned.
bool is_for_no_address(const siginfo_t& info) {
  const uintptr_t address = tag::untagged(address_of(info.si_addr));
  return info.si_code == SI_KERNEL ||
         (is_precise_fault(info) && (address == 0 || (address >> 52) != 0));
}

STICKY_NOINLINE bool explain_wiped_pointer(const siginfo_t& info, void* context) {
  Fault fault{.context = context, .signal_info = info.si_signo == SIGSEGV ? &info : nullptr};
  return diagnose_wiped_pointer(fault) && end_with_report(fault, context);
}

STICKY_COLD void explain_late_tag_fault(const siginfo_t& info, const void* context) {
  report::raise({.kind = Kind::tag_mismatch,
                 .note = "tag checks are asynchronous, so the bad access came some time before "
                         "this stack; run with mte_check=sync to stop at it",
                 .context = context,
                 .signal_info = &info});
}

}  // namespace

bool is_precise_fault(const siginfo_t& info) {
  if (info.si_signo == SIGBUS) return info.si_code >= BUS_ADRALN && info.si_code <= BUS_OBJERR;
  return info.si_signo == SIGSEGV && (info.si_code == SEGV_MAPERR || info.si_code == SEGV_ACCERR ||
                                      info.si_code == kKeyFault || info.si_code == kTagFault);
}

bool handle_own_signal(int signal, siginfo_t* info, void* context) {
  if (signal == SIGTRAP) return access::handle_trap(info, context);
  if (report::is_in_crash_handler()) return false;
  if (is_for_no_address(*info) && explain_wiped_pointer(*info, context)) return true;
  if (signal == SIGBUS) return false;
  if (info->si_code == kLateTagFault && tag::roots.carrier == tag::Carrier::mte) {
    explain_late_tag_fault(*info, context);
    return true;
  }
  if (!is_precise_fault(*info)) return put_off_sent_signal(*info, context);
  if (handle_fork_fault(info->si_addr)) return true;
  if (access::in_use() && access::handle_fault(info, context)) return true;
  return info->si_code != kKeyFault && explain(*info, context);
}

}  // namespace sticky::runtime
