// A quick hash for tables and names. It is the same in every process, and is no secret.
#pragma once

#include <bit>
#include <cstdint>

namespace sticky::report {

// The high bits of the result are the best.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  return (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15;
}

template <typename Values>
constexpr uint64_t hash_of(const Values& values, uint64_t hash = 0) {
  for (const auto value : values) hash = mix(hash, static_cast<uint64_t>(value));
  return hash;
}

}  // namespace sticky::report
