// What the readers refuse, so that a broken or hostile file cannot take the machine's time or memory.
#pragma once

#include <cstdint>

namespace reel::data::limits {

constexpr int64_t array_bytes = int64_t(256) << 30;
constexpr int64_t safetensors_header_bytes = 32 << 20;
constexpr int64_t npy_header_bytes = 64 << 10;
constexpr int64_t csv_line_bytes = 8 << 20;
constexpr int64_t csv_lines_before_data = 1000;
constexpr int64_t csv_blank_lines = 10'000'000;
/// Packed data may unpack to `unpacked_bytes`, plus `unpacked_ratio` times as much as has been read of it.
constexpr int64_t unpacked_bytes = 256 << 20;
constexpr int64_t unpacked_ratio = 100;
constexpr int64_t image_pixels = int64_t(1) << 27;
constexpr int64_t image_side = 65'500;
constexpr int64_t classes = 100'000;
constexpr int64_t files = 5'000'000;  ///< in a folder or an archive
constexpr int folder_depth = 8;       ///< what lies deeper is not looked at
constexpr int64_t download_bytes = int64_t(4) << 30;

}  // namespace reel::data::limits
