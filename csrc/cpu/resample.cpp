#include "cpu/resample.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/threads.h"

namespace armcuda::cpu {
namespace {

using Four [[gnu::vector_size(16)]] = float;

// Each band of the result filters some input rows again, so a band should not be too low.
constexpr int kBandRows = 96;
// The weight of a clear pixel. Rounding drops it beside any visible pixel, and where all are clear
// it leaves the plain mean of their colour. These two have twins in `inference/reduction.py`.
constexpr float kClearWeight = 1e-20f;
constexpr float kNearlyOpaque = 1 - 2e-6f;

Four load_four(const float* from) {
  Four four;
  std::memcpy(&four, from, sizeof four);
  return four;
}

void store_four(float* to, Four four) { std::memcpy(to, &four, sizeof four); }

int inside(int position, int size, bool wrap) {
  return wrap ? position - divide_down(position, size) * size : clamped(position, 0, size - 1);
}

bool has_packed_bytes(const ImageView& image) {
  return image.type == SampleType::kUint8 && image.pixel_stride == image.channels &&
         (image.channels == 1 || image.channel_stride == 1);
}

void load_row(const ImageView image, int y, float* __restrict row) {
  const int channels = image.channels, samples = image.width * channels;
  if (has_packed_bytes(image)) {
    const char* bytes = image.at(y, 0, 0);
    for (int i = 0; i < samples; ++i) row[i] = load_sample(bytes + i, SampleType::kUint8);
  } else {
    for (int channel = 0; channel < channels; ++channel) {
      for (int x = 0; x < image.width; ++x)
        row[x * channels + channel] = load_sample(image.at(y, x, channel), image.type);
    }
  }
  for (int pixel = 0; channels % 2 == 0 && pixel < samples; pixel += channels) {
    float& alpha = row[pixel + channels - 1];
    alpha = most(alpha, kClearWeight);
    for (int channel = 0; channel < channels - 1; ++channel) row[pixel + channel] *= alpha;
  }
}

void store_row(const ImageView image, int y, float* __restrict row) {
  const int channels = image.channels, samples = image.width * channels;
  for (int pixel = 0; channels % 2 == 0 && pixel < samples; pixel += channels) {
    float& alpha = row[pixel + channels - 1];
    for (int channel = 0; channel < channels - 1; ++channel) row[pixel + channel] /= alpha;
    alpha = alpha > kNearlyOpaque ? 1 : alpha < 2 * kClearWeight ? 0 : alpha;
  }
  if (has_packed_bytes(image)) {
    // Clamped as integers, which the compiler vectorises and floats it does not.
    auto* bytes = reinterpret_cast<uint8_t*>(image.at(y, 0, 0));
    for (int i = 0; channels % 2 == 0 && i < samples; ++i) row[i] = clamped(row[i], 0.0f, 1.0f);
    for (int i = 0; i < samples; ++i)
      bytes[i] = uint8_t(clamped<int16_t>(int16_t(int(row[i] * 255 + 0.5f)), 0, 255));
    return;
  }
  for (int channel = 0; channel < channels; ++channel) {
    for (int x = 0; x < image.width; ++x)
      store_sample(image.at(y, x, channel), image.type, row[x * channels + channel]);
  }
}

// Reads and writes whole vectors, so both rows need three floats to spare.
void filter_across(const float* row, Taps taps, int width, int channels, float* filtered) {
  for (int x = 0; x < width; ++x) {
    const float* from = row + int64_t(taps.first[x]) * channels;
    const float* weights = taps.weights + int64_t(x) * taps.count;
    Four sum = {};
    for (int tap = 0; tap < taps.count; ++tap)
      sum += weights[tap] * load_four(from + tap * channels);
    store_four(filtered + x * channels, sum);
  }
}

// `samples` is a multiple of 16.
void filter_down(const std::vector<const float*>& rows, const float* weights, int samples,
                 float* filtered) {
  for (int start = 0; start < samples; start += 16) {
    Four sums[4] = {};
    for (size_t tap = 0; tap < rows.size(); ++tap) {
      for (int i = 0; i < 4; ++i) sums[i] += weights[tap] * load_four(rows[tap] + start + 4 * i);
    }
    for (int i = 0; i < 4; ++i) store_four(filtered + start + 4 * i, sums[i]);
  }
}

}  // namespace

void resample(const ImageView& source, const ImageView& target, Taps rows, Taps columns, bool wrap,
              int threads) {
  const int channels = source.channels, stride = round_up(target.width * channels + 3, 16);
  const int left = least(columns.first[0], 0);
  const int right = most(columns.first[target.width - 1] + columns.count, source.width);
  run_jobs(divide_up(target.height, kBandRows), threads, [&](int band) {
    std::vector<float> padded(size_t(right - left) * channels + 3), result(stride);
    float* const loaded = padded.data() - left * channels;
    const auto pad = [&](int x) {
      std::copy_n(loaded + inside(x, source.width, wrap) * channels, channels,
                  loaded + x * channels);
    };
    // The last `rows.count` input rows, already filtered across.
    std::vector<float> ring(size_t(rows.count) * stride);
    const auto slot = [&](int y) { return &ring[size_t(inside(y, rows.count, true)) * stride]; };
    std::vector<const float*> window(rows.count);
    const int top = band * kBandRows, bottom = least(top + kBandRows, target.height);
    for (int y = top, next = rows.first[top]; y < bottom; ++y) {
      for (; next < rows.first[y] + rows.count; ++next) {
        load_row(source, inside(next, source.height, wrap), loaded);
        for (int x = left; x < 0; ++x) pad(x);
        for (int x = source.width; x < right; ++x) pad(x);
        filter_across(loaded, columns, target.width, channels, slot(next));
      }
      for (int tap = 0; tap < rows.count; ++tap) window[tap] = slot(rows.first[y] + tap);
      filter_down(window, rows.weights + int64_t(y) * rows.count, stride, result.data());
      store_row(target, y, result.data());
    }
  });
}

}  // namespace armcuda::cpu
