#include "service/http/gzip.hpp"

#include <array>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

#include "core/util/error.hpp"

namespace graylink::service {
namespace {

constexpr int kGzipWindow = 15 + 16;

z_stream reading(std::string_view bytes) {
  return {.next_in = reinterpret_cast<const Bytef*>(bytes.data()),
          .avail_in = static_cast<uInt>(bytes.size())};
}

}  // namespace

bool is_gzip(std::string_view bytes) {
  return bytes.starts_with("\x1f\x8b");
}

std::string gzip(std::string_view bytes) {
  z_stream stream = reading(bytes);
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  return packed.substr(0, stream.total_out);
}

std::optional<std::string> gunzip(std::string_view bytes, size_t most) {
  z_stream stream = reading(bytes);
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);
  std::string plain;
  std::array<char, 16'384> piece{};
  while (true) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) {
      throw Error("the gzip data is damaged or cut off; compress it again");
    }
    plain.append(piece.data(), piece.size() - stream.avail_out);
    if (plain.size() > most) return std::nullopt;
    if (result == Z_STREAM_END && stream.avail_in == 0) return plain;
    if (result == Z_STREAM_END) inflateReset(&stream);  // several files, one after another
  }
}

}  // namespace graylink::service
