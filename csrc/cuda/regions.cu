// Joins each branch's patches into rectangles and lists them, with a block to a branch. A prefix
// sum gives each its place, so the order is the same on every run.
#include "cuda/launch.h"
#include "cuda/ptx.h"
#include "cuda/routing.h"

namespace armcuda::cuda {
namespace {

constexpr int kThreads = 512;

// How many patches run to the right from here, or 0 if no run of the list starts here.
__device__ int run_length(const BranchGrid& grid, const RegionList& list, int row, int column) {
  const int into_span = column % list.span;
  if (into_span > 0 && grid.at(row, column - 1) == list.branch) return 0;
  const int limit = least(list.span - into_span, grid.columns() - column);
  int length = 0;
  while (length < limit && grid.at(row, column + length) == list.branch) ++length;
  return length;
}

// Visits the regions whose first patch is in this thread's share. Equal runs stack into a region.
template <typename Visit>
__device__ void for_each_region(const BranchGrid& grid, const RegionList& list, Visit visit) {
  const int rows = grid.rows(), patches = rows * grid.columns();
  const int share = divide_up(patches, kThreads), first = threadIdx.x * share;
  for (int index = first; index < least(first + share, patches); ++index) {
    const int row = index % rows, column = index / rows;
    const int length = run_length(grid, list, row, column);
    if (length == 0 || (row > 0 && run_length(grid, list, row - 1, column) == length)) continue;
    int end = grid.branches ? row + 1 : rows;
    while (end < rows && run_length(grid, list, end, column) == length) ++end;
    visit(Rect{row, column, end, column + length}.zoomed(grid.patch).within(grid.bounds()));
  }
}

__global__ void __launch_bounds__(kThreads)
    regions_kernel(const BranchGrid grid, const __grid_constant__ RegionLists lists) {
  const RegionList list = lists.lists[blockIdx.x];
  RegionTotals own{0, 0};
  for_each_region(grid, list,
                  [&](const Rect& pixels) { own = {own.count + 1, own.cost + list.cost(pixels)}; });

  RegionTotals sum = own;
  for (int distance = 1, round = 0; distance < kThreads; distance *= 2, ++round) {
    RegionTotals* const sums = shared_memory<RegionTotals>() + round % 2 * kThreads;
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (int(threadIdx.x) >= distance) {
      const RegionTotals earlier = sums[threadIdx.x - distance];
      sum = {sum.count + earlier.count, sum.cost + earlier.cost};
    }
  }
  if (threadIdx.x == kThreads - 1) *list.totals = sum;

  RegionTotals before{sum.count - own.count, sum.cost - own.cost};
  for_each_region(grid, list, [&](const Rect& pixels) {
    list.regions[before.count] = {pixels, before.cost};
    before = {before.count + 1, before.cost + list.cost(pixels)};
  });
}

}  // namespace

void list_regions(const BranchGrid& grid, const RegionLists& lists, Stream stream) {
  launch(regions_kernel, lists.count, kThreads, 2 * kThreads * sizeof(RegionTotals), stream, grid,
         lists);
}

}  // namespace armcuda::cuda
