// Reads one byte too many, in code that has ASan's ways of opting out. Usage: exempt CASE

#include <cstdlib>
#include <string_view>

#define UNCHECKED __attribute__((no_sanitize("address")))

UNCHECKED char bare[8];
volatile int eight = 8;

UNCHECKED int declared(const char* text);
int declared(const char* text) { return text[eight]; }

__attribute__((no_sanitize_address)) int older(const char* text) { return text[eight]; }
[[clang::no_sanitize("undefined", "address")]] int several(const char* text) { return text[eight]; }
__attribute__((no_sanitize("thread"))) int other_tool(const char* text) { return text[eight]; }

namespace inner {
template <typename Letter>
struct Reader {
  UNCHECKED static int read(const Letter* text) { return text[eight]; }
};
}  // namespace inner

int main(int /*count*/, char** arguments) {
  const std::string_view name = arguments[1];
  const char* volatile text = static_cast<char*>(std::calloc(8, 1));
  volatile char sink = 0;
  if (name == "declared") sink = declared(text);
  if (name == "older") sink = older(text);
  if (name == "several") sink = several(text);
  if (name == "other_tool") sink = other_tool(text);
  if (name == "template") sink = inner::Reader<char>::read(text);
  if (name == "lambda") sink = [](const char* all) UNCHECKED { return all[eight]; }(text);
  if (name == "global") sink = bare[eight];
  return 0;
}
