#include "cpu/resample.h"

#include <algorithm>
#include <optional>

#include "cpu/memory.h"
#include "cpu/rows.h"

namespace armcuda::cpu {
namespace {

// In the target. A tile's rows stay in the cache, and it filters a few of its neighbours' again.
constexpr int kTileHeight = 288, kPlaneTileWidth = 512, kPictureTileWidth = 256;
constexpr int kNarrowestTile = 64, kMostTapsOfWholeTile = 12;
constexpr int kSourceRowsPerStep = 128;

static_assert(kPlaneTileWidth <= kMaxResampledRun && 4 * kPictureTileWidth <= kMaxResampledRun);

struct Tile {
  const Resampling* resampling;
  Span rows, columns;
};

int inside(int position, int size, bool wrap) {
  return wrap ? position - divide_down(position, size) * size : clamped(position, 0, size - 1);
}

// Filters source rows across, a vector's worth at a time, into a ring, and from there downwards.
class TileFilter {
 public:
  TileFilter(const Tile& tile, const Kernels& kernels)
      : resampling_(*tile.resampling),
        kernels_(kernels),
        channels_(resampling_.target.channels),
        rows_(tile.rows),
        columns_(tile.columns),
        read_{resampling_.columns.first[columns_.begin],
              resampling_.columns.first[columns_.end - 1] + resampling_.columns.count},
        keeps_columns_(resampling_.columns.count == 1 && length(read_) == length(columns_)),
        group_(keeps_columns_ ? 1 : kernels.lanes),
        ring_rows_(resampling_.rows.count + group_ - 1),
        read_stride_(stride_for(read_)),
        top_(resampling_.rows.first[rows_.begin]),
        next_(top_),
        loaded_(zeros(size_t(group_) * read_stride_)),
        transposed_(scratch_.take(size_t(group_) * read_stride_)),
        slots_(2 * ring_rows_) {
    const size_t stride = stride_for(columns_), size = ring_rows_ * stride;
    float* const ring = keeps_columns_ ? zeros(size) : scratch_.take(size);
    // Twice round the ring, so that any run of its rows is a run of these pointers.
    for (int row = 0; row < 2 * ring_rows_; ++row) slots_[row] = ring + row % ring_rows_ * stride;
  }

  // Returns whether any rows are left.
  bool step() {
    const Taps down = resampling_.rows;
    for (const int stop = next_ + kSourceRowsPerStep; rows_.begin < rows_.end; ++rows_.begin) {
      const int first = down.first[rows_.begin];
      for (; next_ < first + down.count; next_ += group_) {
        if (next_ >= stop) return true;
        filter_next_group();
      }
      kernels_.filter_down(resampling_, rows_from(first), rows_.begin, columns_);
    }
    return false;
  }

 private:
  static int length(Span span) { return span.end - span.begin; }

  // An odd number of cache lines, so that the rows do not all fall in the same sets.
  int stride_for(Span span) const {
    return round_up((length(span) + kMaxLanes) * channels_, kMaxLanes) | kMaxLanes;
  }

  // Lanes beyond a row's end are filtered too, and stale bits there could be slow denormals.
  float* zeros(size_t count) { return std::fill_n(scratch_.take(count), count, 0) - count; }

  float* const* rows_from(int y) const { return &slots_[(y - top_) % ring_rows_]; }

  void filter_next_group() {
    if (keeps_columns_) return load_padded(next_, *rows_from(next_));
    for (int row = 0; row < group_; ++row)
      load_padded(next_ + row, loaded_ + size_t(row) * read_stride_);
    kernels_.filter_across(resampling_, loaded_, read_stride_, read_, columns_, transposed_,
                           rows_from(next_));
  }

  // Like `load_terms`, but the row and the columns may lie beyond the source.
  void load_padded(int y, float* row) const {
    const ImageView& source = resampling_.terms[0].image;
    y = inside(y, source.height, resampling_.wrap);
    for (int x = read_.begin, count; x < read_.end; x += count) {
      const int first = inside(x, source.width, resampling_.wrap);
      const bool is_repeated = first != x && !resampling_.wrap;
      count = is_repeated ? (x < 0 ? std::min(read_.end, 0) : read_.end) - x
                          : std::min(read_.end - x, source.width - first);
      float* part = row + (x - read_.begin) * channels_;
      kernels_.load_terms(resampling_, y, {first, first + (is_repeated ? 1 : count)}, part);
      for (int channel = 0; is_repeated && channel < channels_; ++channel) {
        const float edge = part[channel];
        for (int copy = 1; copy < count; ++copy) part[copy * channels_ + channel] = edge;
      }
    }
  }

  const Resampling& resampling_;
  const Kernels& kernels_;
  Scratch scratch_{Scratch::kWorkspace};
  int channels_;
  Span rows_, columns_;  // of the target; the rows are those still to make
  Span read_;            // columns of the source
  bool keeps_columns_;
  int group_, ring_rows_, read_stride_;
  int top_, next_;  // the first source row, and the first that is not yet in the ring
  float *loaded_, *transposed_;
  std::vector<float*> slots_;
};

// Nearly equal parts of at most `longest`, which start on multiples of `step`.
std::vector<Span> cut(int size, int longest, int step) {
  const int length = round_up(divide_up(size, divide_up(size, longest)), step);
  std::vector<Span> parts;
  for (int begin = 0; begin < size; begin += length)
    parts.push_back({begin, std::min(begin + length, size)});
  return parts;
}

// Colours that do not lie side by side, as in most tensors, go faster as three planes.
void append_split(const Resampling& whole, std::vector<Resampling>& parts) {
  if (whole.target.channels != 3 || (is_packed(whole.target) && is_packed(whole.terms[0].image)))
    return parts.push_back(whole);
  for (int channel = 0; channel < 3; ++channel) {
    const auto narrow = [&](ImageView& image) {
      image.data = image.at(0, 0, channel), image.channels = 1;
    };
    Resampling& part = parts.emplace_back(whole);
    narrow(part.target);
    for (int index = 0; index < part.term_count; ++index) narrow(part.terms[index].image);
  }
}

class Tiles : public Work {
 public:
  Tiles(const Kernels& kernels, const std::vector<Resampling>& resamplings) : kernels_(kernels) {
    for (const Resampling& whole : resamplings) append_split(whole, resamplings_);
    for (const Resampling& each : resamplings_) {
      // A strong downscale reads many pixels for each that it makes, so its tiles are narrower.
      const int widest = each.target.channels == 1 ? kPlaneTileWidth : kPictureTileWidth;
      const int width = widest * kMostTapsOfWholeTile / each.columns.count;
      const auto across = cut(each.target.width, clamped(width, kNarrowestTile, widest), kMaxLanes);
      for (const Span rows : cut(each.target.height, kTileHeight, 1)) {
        for (const Span columns : across) tiles_.push_back({&each, rows, columns});
      }
    }
    useful_threads = int(tiles_.size());
  }

  std::unique_ptr<Worker> new_worker() override { return std::make_unique<TileWorker>(*this); }

  double share_done() override { return tiles_.empty() ? 1 : double(done_) / tiles_.size(); }

 private:
  struct TileWorker : Worker {
    explicit TileWorker(Tiles& work) : work(work) {}

    bool step() override {
      if (!filter) {
        const size_t index = work.next_++;
        if (index >= work.tiles_.size()) return false;
        filter.emplace(work.tiles_[index], work.kernels_);
      }
      if (!filter->step()) filter.reset(), ++work.done_;
      return true;
    }

    Tiles& work;
    std::optional<TileFilter> filter;
  };

  const Kernels& kernels_;
  std::vector<Resampling> resamplings_;
  std::vector<Tile> tiles_;
  std::atomic<size_t> next_ = 0, done_ = 0;
};

}  // namespace

std::unique_ptr<Work> resample(const Kernels& kernels, const std::vector<Resampling>& resamplings) {
  return std::make_unique<Tiles>(kernels, resamplings);
}

}  // namespace armcuda::cpu
