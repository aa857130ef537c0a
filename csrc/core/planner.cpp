#include "core/planner.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

#include "core/program.h"

namespace armcuda {
namespace {

constexpr double kUnspentAllowed = 0.05;
constexpr int kPatchesPerStep = 256;

// Bit `3 * row + column` of a neighbourhood says that this patch of the 3x3 is in the branch.
constexpr int kNeighbourhoods = 512;
constexpr int kCentre = 1 << 4;

double work_per_pixel(const std::vector<LayerCost>& layers) {
  double work = 0;
  for (const LayerCost& layer : layers) work += layer.multiply_adds * layer.zoom * layer.zoom;
  return work;
}

// How many pixels of a patch lie within `halo` of its neighbourhood's patches.
int covered_area(int neighbourhood, int height, int width, int halo) {
  // A side falls into the stretches that its near end reaches, its far end, both or neither.
  const auto stretches = [halo](int size) {
    const int reach = std::min(halo, size), both = std::max(2 * reach - size, 0);
    return std::array<std::pair<int, int>, 4>{{{0b011, reach - both},
                                               {0b110, reach - both},
                                               {0b111, both},
                                               {0b010, size - 2 * reach + both}}};
  };
  int area = 0;
  for (const auto& [rows, tall] : stretches(height)) {
    const int each_row = (rows & 1) | (rows & 2) << 2 | (rows & 4) << 4;
    for (const auto& [columns, wide] : stretches(width)) {
      if (neighbourhood & each_row * columns) area += tall * wide;
    }
  }
  return area;
}

// The work of those layers of a branch whose halo is `reach` whole patches and a part of one more.
// The branch's patches are first grown by the whole ones, which leaves a 3x3 problem.
class HaloRing {
 public:
  HaloRing(PatchGrid grid, int reach)
      : grid_(grid),
        rows_(grid.rows()),
        columns_(grid.columns()),
        reach_(reach),
        patches_in_reach_(grid.count()),
        neighbourhoods_(grid.count()),
        known_work_(4 * kNeighbourhoods, -1) {}

  void add_layer(LayerCost layer) {
    layer.halo -= reach_ * grid_.patch * layer.zoom;
    layers_.push_back(layer);
  }

  // Adds a patch to the branch (`step` is 1) or takes it away (-1). Returns the change in work.
  double change(int patch, int step) {
    double work = 0;
    for_each_near(patch / columns_, patch % columns_, reach_, [&](int y, int x) {
      int& count = patches_in_reach_[y * columns_ + x];
      const bool was_covered = count > 0;
      count += step;
      if (was_covered != (count > 0)) work += toggle(y, x);
    });
    return work;
  }

 private:
  template <typename Visit>
  void for_each_near(int row, int column, int distance, Visit visit) const {
    for (int y = std::max(row - distance, 0); y <= std::min(row + distance, rows_ - 1); ++y) {
      for (int x = std::max(column - distance, 0); x <= std::min(column + distance, columns_ - 1);
           ++x) {
        visit(y, x);
      }
    }
  }

  double toggle(int row, int column) {
    double work = 0;
    for_each_near(row, column, 1, [&](int y, int x) {
      uint16_t& neighbourhood = neighbourhoods_[y * columns_ + x];
      work -= work_in(y, x, neighbourhood);
      neighbourhood ^= 1 << (3 * (row - y + 1) + column - x + 1);
      work += work_in(y, x, neighbourhood);
    });
    return work;
  }

  double work_in(int row, int column, int neighbourhood) {
    if (neighbourhood & kCentre) neighbourhood = kCentre;
    const int shape = 2 * (row == rows_ - 1) + (column == columns_ - 1);
    double& work = known_work_[shape * kNeighbourhoods + neighbourhood];
    if (work < 0) {
      const int height = std::min(grid_.patch, grid_.height - row * grid_.patch);
      const int width = std::min(grid_.patch, grid_.width - column * grid_.patch);
      work = 0;
      for (const auto& [zoom, halo, multiply_adds] : layers_) {
        work += multiply_adds * covered_area(neighbourhood, height * zoom, width * zoom, halo);
      }
    }
    return work;
  }

  PatchGrid grid_;
  int rows_, columns_, reach_;
  std::vector<LayerCost> layers_;
  std::vector<int> patches_in_reach_;     // [row][column]
  std::vector<uint16_t> neighbourhoods_;  // [row][column]
  std::vector<double> known_work_;        // [shape of the patch][neighbourhood]
};

// A plan with its exact cost, kept up to date as patches change branch.
class CostedPlan {
 public:
  CostedPlan(const std::vector<std::vector<LayerCost>>& layers, PatchGrid image, int fold)
      : rings_(layers.size()), branches_(image.count()) {
    const PatchGrid grid{divide_up(image.height, fold), divide_up(image.width, fold),
                         image.patch / fold};
    full_work_ = work_per_pixel(layers.back()) * grid.height * grid.width;
    for (size_t branch = 0; branch < layers.size(); ++branch) {
      for (const LayerCost& layer : layers[branch]) {
        const int reach = std::max(layer.halo - 1, 0) / (grid.patch * layer.zoom);
        rings_[branch].try_emplace(reach, grid, reach).first->second.add_layer(layer);
      }
    }
  }

  double cost() const { return work_ / full_work_; }
  const std::vector<uint8_t>& branches() const { return branches_; }

  void assign(int patch, int branch) {
    for (auto& [reach, ring] : rings_[branches_[patch]]) work_ += ring.change(patch, -1);
    branches_[patch] = uint8_t(branch);
    for (auto& [reach, ring] : rings_[branch]) work_ += ring.change(patch, 1);
  }

  bool assign_within(double budget, int patch, int branch) {
    const int before = branches_[patch];
    assign(patch, branch);
    if (cost() <= budget) return true;
    assign(patch, before);
    return false;
  }

 private:
  std::vector<std::map<int, HaloRing>> rings_;  // of each branch, by reach
  std::vector<uint8_t> branches_;
  double full_work_, work_ = 0;  // whole numbers, so sums are exact
};

// The search for the plan that spends a budget. Each stage takes one patch a call, and returns
// whether the search goes on.
class Spending {
 public:
  Spending(const std::vector<std::vector<LayerCost>>& layers, int fold, PatchGrid grid,
           const int32_t* scores, Bins bins, const double* quality, double budget, uint8_t* result)
      : layers_(layers),
        fold_(fold),
        grid_(grid),
        count_(grid.count()),
        scores_(scores),
        bins_(bins),
        quality_(quality),
        budget_(budget),
        result_(result),
        plan_(layers, grid, fold),
        best_of_bin_(bins.count) {
    std::vector<double> work;
    for (const auto& branch : layers) work.push_back(work_per_pixel(branch));
    switches_ = switches_by_gain(work, quality, bins.count);
    for (const Switch& each : switches_)
      best_of_bin_[each.bin] = std::max(best_of_bin_[each.bin], each.branch);
  }

  bool operator()() {
    for (int done = 0; done < kPatchesPerStep; ++done) {
      if ((this->*stage_)()) continue;
      std::copy(plan_.branches().begin(), plan_.branches().end(), result_);
      // The widest branch everywhere has no halos to pay for, so it costs exactly 1.
      if (plan_.cost() > budget_ && budget_ >= 1) std::fill_n(result_, count_, widest());
      return false;
    }
    return true;
  }

 private:
  // Halos make the cost rise and fall on the way, so the best plan may fit where a lesser does not.
  bool try_best_plan() {
    if (next_ < count_) {
      plan_.assign(next_, best_of_bin_[bins_.of(scores_[next_])]);
      ++next_;
      return true;
    }
    if (plan_.cost() <= budget_ || budget_ >= 1) return false;
    by_score_.resize(count_);
    std::iota(by_score_.begin(), by_score_.end(), 0);
    std::stable_sort(by_score_.begin(), by_score_.end(),
                     [&](int a, int b) { return scores_[a] > scores_[b]; });
    patches_of_bin_.resize(bins_.count);
    for (const int patch : by_score_) patches_of_bin_[bins_.of(scores_[patch])].push_back(patch);
    plan_ = CostedPlan(layers_, grid_, fold_);
    stage_ = &Spending::make_switches, next_ = 0;
    return true;
  }

  bool make_switches() {
    if (switch_ == switches_.size()) {
      stage_ = &Spending::try_lesser_branches, next_ = count_;
      return true;
    }
    const Switch& step = switches_[switch_];
    const std::vector<int>& patches = patches_of_bin_[step.bin];
    if (next_ < int(patches.size()))
      return plan_.assign_within(budget_, patches[next_++], step.branch) || !is_spent();
    ++switch_, next_ = 0;
    return true;
  }

  // With few patches a switch can be too large, and a lesser branch still helps.
  bool try_lesser_branches() {
    if (next_ == count_) {
      if (!has_changed_ || is_spent()) return false;
      has_changed_ = false, next_ = 0;
    }
    const int patch = by_score_[next_++];
    const auto quality = [&](int branch) {
      return quality_[branch * bins_.count + bins_.of(scores_[patch])];
    };
    for (int branch = widest(); branch > 0; --branch) {
      has_changed_ |= quality(branch) > quality(plan_.branches()[patch]) &&
                      plan_.assign_within(budget_, patch, branch);
    }
    return true;
  }

  bool is_spent() const { return budget_ - plan_.cost() <= kUnspentAllowed; }
  uint8_t widest() const { return uint8_t(layers_.size() - 1); }

  const std::vector<std::vector<LayerCost>>& layers_;
  int fold_;
  PatchGrid grid_;
  int count_;
  const int32_t* scores_;
  Bins bins_;
  const double* quality_;
  double budget_;
  uint8_t* result_;
  CostedPlan plan_;
  std::vector<int> best_of_bin_, by_score_;
  std::vector<std::vector<int>> patches_of_bin_;
  std::vector<Switch> switches_;
  bool (Spending::*stage_)() = &Spending::try_best_plan;
  size_t switch_ = 0;
  int next_ = 0;
  bool has_changed_ = true;
};

}  // namespace

std::vector<Switch> switches_by_gain(const std::vector<double>& work, const double* quality,
                                     int bins) {
  std::vector<Switch> switches;
  for (int bin = bins - 1; bin >= 0; --bin) {
    for (int from = 0;;) {
      Switch best{bin, from, 0};
      for (int to = from + 1; to < int(work.size()); ++to) {
        const double gain = (quality[to * bins + bin] - quality[from * bins + bin]) /
                            std::max(work[to] - work[from], 1e-12);
        if (gain > best.gain) best = {bin, to, gain};
      }
      if (best.branch == from) break;
      switches.push_back(best);
      from = best.branch;
    }
  }
  std::stable_sort(switches.begin(), switches.end(),
                   [](const Switch& a, const Switch& b) { return a.gain > b.gain; });
  return switches;
}

Planner::Planner(std::vector<std::vector<LayerCost>> branches, int fold)
    : branches_(std::move(branches)), fold_(fold) {}

std::function<bool()> Planner::cost(PatchGrid grid, const uint8_t* branches, double* cost) const {
  return [=, plan = CostedPlan(branches_, grid, fold_), patch = 0]() mutable {
    for (const int end = std::min(patch + kPatchesPerStep, grid.count()); patch < end; ++patch) {
      if (branches[patch] != kUnchanged) plan.assign(patch, branches[patch]);
    }
    *cost = plan.cost();
    return patch < grid.count();
  };
}

std::function<bool()> Planner::spend(PatchGrid grid, const int32_t* scores, Bins bins,
                                     const double* quality, double budget,
                                     uint8_t* branches) const {
  return Spending(branches_, fold_, grid, scores, bins, quality, budget, branches);
}

}  // namespace armcuda
