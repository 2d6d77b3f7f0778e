#include <sstream>

#include <gtest/gtest.h>

#include "core/util/line_reader.hpp"
#include "core/util/time_text.hpp"

namespace graylink {
namespace {

using namespace std::string_literals;

TEST(Utf16, APairMayCrossChunksAndHalfOfOneIsReplaced) {
  std::string text = "\xFF\xFE";
  while (text.size() < 64 * 1024 - 2) text += "x\0"s;
  text += "\x3D\xD8\x00\xDE"s + "\x3D\xD8" + "y\0"s;
  std::stringbuf input(text);
  EXPECT_EQ(LineReader(input, "f").next(), std::string(32'766, 'x') + "\U0001F600\uFFFDy");
}

TEST(PrintedDate, IsReadInEachStyleOfDateWhateverItsZone) {
  for (const char* text : {"Tue Mar  3 22:00:00 UTC 2026", "Tue Mar  3 10:00:00 PM CET 2026",
                           "Tue Mar  3 22:00:00 2026", "Tue 03 Mar 2026 10:00:00 PM EST",
                           "Tue  3 Mar 22:00:00 GMT 2026", "Tue 03 Mar 2026 22:00:00 +08",
                           "Tue, 03 Mar 2026 22:00:00 -0500", "2026-03-03 22:00:00",
                           "2026-03-03T22:00:00+01:00", "2026-03-03 22:00:00.25 -0500"}) {
    EXPECT_EQ(parse_printed_date(text), 1'772'575'200) << text;
  }
  for (const char* text : {"", "22:00:00", "0000:3b:00.0", "Tue Mar 33 22:00:00 UTC 2026"})
    EXPECT_EQ(parse_printed_date(text), std::nullopt) << text;
}

}  // namespace
}  // namespace graylink
