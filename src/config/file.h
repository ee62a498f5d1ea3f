// A regular file that is open for a moment.
#pragma once

#include <span>

#include "config/words.h"
#include "os/text.h"

namespace sticky::config {

class File {
 public:
  // `trust` reads only a file that root alone can write. With `share`, what is written to a mapping
  // reaches the file.
  enum class Purpose : uint8_t { read, trust, share };

  explicit File(const char* path, Purpose purpose = Purpose::read);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  [[nodiscard]] bool is_absent() const;
  [[nodiscard]] size_t size() const { return size_; }
  // Reads up to one byte more than kMaxTextBytes into metadata of `text.size() + 1` bytes. Returns
  // why it cannot, or null.
  const char* copy(std::span<char>& text) const;
  // All of it, or nothing. The mapping outlives this object.
  [[nodiscard]] std::span<char> map() const;

 private:
  Purpose purpose_;
  long descriptor_;
  size_t size_ = 0;
  const char* problem_ = nullptr;
};

// With its last slash.
inline std::string_view folder_of(std::string_view path) {
  return {path.data(), path.rfind('/') + 1};
}

// Whether root owns the file or folder and each folder above it, and nobody else can change them.
// The same must hold wherever a symbolic link on the way leads.
bool root_alone_can_write(std::string_view path, int links_left = 4);

void write_error(os::TextWriter& out, const char* path, const TextError& error);

}  // namespace sticky::config
