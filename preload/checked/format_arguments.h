// The memory that a printf format reaches through its arguments.
#pragma once

#include <cstdarg>

#include "os/compiler.h"

namespace sticky::checked {

enum class Arguments : uint8_t {
  fine,
  may_read_target,  // fine too, but one may be a string that runs over the call's destination
  reported,
};

// Checks the format itself, the strings that it prints and the targets of %n. It stops at a
// conversion that the program has registered, or that no libc knows.
template <typename Char>
Arguments check_format_arguments(const Char* format, va_list arguments, const char* call,
                                 const void* target = nullptr);

// Says that a conversion or a modifier with this letter now takes arguments that we know nothing
// of.
void note_registered_letter(unsigned letter);

}  // namespace sticky::checked
