// malloc_stats_print, in the layout of jemalloc's summary, which tools parse.
#include <unistd.h>

#include "figures.h"
#include "next.h"
#include "os/text.h"

// A program that links jemalloc may set this to redirect the output.
extern "C" __attribute__((weak)) void (*malloc_message)(void* context, const char* text);

namespace sticky::jemalloc {
namespace {

struct Total {
  const char* name;
  size_t Figures::* which;
};
constexpr Total kTotals[] = {
    {"allocated", &Figures::allocated}, {"active", &Figures::active},
    {"metadata", &Figures::metadata},   {"resident", &Figures::resident},
    {"mapped", &Figures::mapped},       {"retained", &Figures::retained},
};

void write_json(os::TextWriter& out, bool with_version) {
  out << R"({"jemalloc":{)";
  if (with_version) out << R"("version":")" << kVersion << R"(",)";
  out << R"("stats":{)";
  for (const Total& total : kTotals) {
    out << (&total == kTotals ? "\"" : ",\"") << total.name << "\":" << figure(total.which);
  }
  out << "}}}\n";
}

void write_text(os::TextWriter& out, bool with_version) {
  out << "___ Begin jemalloc statistics ___\n";
  if (with_version) out << "Version: \"" << kVersion << "\"\n";
  for (const Total& total : kTotals) {
    if (&total == kTotals) {
      out << "Allocated";
    } else {
      out << ", " << total.name;
    }
    out << ": " << figure(total.which);
  }
  out << "\n--- End jemalloc statistics ---\n";
}

}  // namespace

extern "C" STICKY_EXPORT void malloc_stats_print(void (*write)(void*, const char*), void* context,
                                                 const char* options) {
  STICKY_PASS_ON(malloc_stats_print, "malloc_stats_print", write, context, options);
  const std::string_view letters = options != nullptr ? options : "";
  const bool with_version = letters.find('g') == std::string_view::npos;
  advance_epoch();
  os::Text<> text;
  (letters.find('J') != std::string_view::npos ? write_json : write_text)(text, with_version);
  if (write == nullptr && &malloc_message != nullptr) write = malloc_message;
  if (write != nullptr) {
    write(context, text.c_str());
  } else {
    os::write_all(STDERR_FILENO, text.view());
  }
}

}  // namespace sticky::jemalloc
