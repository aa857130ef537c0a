// What a workspace holds besides the layers' results: the image as the first layer reads it, the
// map of distances, the body's values that the tail reads, and the padding of values.
#include "cuda/launch.h"
#include "cuda/layers.h"
#include "cuda/samples.h"

namespace armcuda::cuda {
namespace {

constexpr int kThreads = 256;

// The map's code for a pixel. A distance is the larger of the vertical and the horizontal one.
__device__ int distance_to_branch(const BranchGrid& grid, int branch, const Rect& window, int halo,
                                  int y, int x) {
  if (!grid.bounds().has(y, x)) return kOutsideImage;
  const Rect near = Rect{y, x, y + 1, x + 1}.grown(halo).within(window);
  int nearest = kFarAway;
  if (near.height() <= 0 || near.width() <= 0) return nearest;
  for (int row = near.top / grid.patch; row * grid.patch < near.bottom; ++row) {
    for (int column = near.left / grid.patch; column * grid.patch < near.right; ++column) {
      if (grid.at(row, column) != branch) continue;
      const Rect patch = Rect{row, column, row + 1, column + 1}.zoomed(grid.patch).within(window);
      const int down = most(patch.top - y, y + 1 - patch.bottom);
      const int across = most(patch.left - x, x + 1 - patch.right);
      nearest = least(nearest, kOnBranch + most(most(down, across), 0));
    }
  }
  return nearest;
}

// The grid's second dimension counts the planes.
__global__ void __launch_bounds__(kThreads)
    workspace_kernel(const ImageView source, const __grid_constant__ InputEncoding input,
                     const BranchGrid grid, int branch, int halo, const Workspace workspace) {
  const int index = blockIdx.x * kThreads + threadIdx.x, plane = blockIdx.y;
  if (index >= workspace.bounds.area()) return;
  const int y = workspace.bounds.top + index / workspace.bounds.width();
  const int x = workspace.bounds.left + index % workspace.bounds.width();
  workspace.unit(plane)[index] = input.form == InputForm::kUnshuffled
                                     ? unshuffle_pixel(source, input, y, x, plane)
                                     : encode_pixel(source, input, y, x);
  if (plane > 0) return;
  workspace.distances[index] =
      Distance(distance_to_branch(grid, branch, workspace.window, halo, y, x));
}

// The grid's second dimension counts the planes.
__global__ void __launch_bounds__(kThreads)
    handover_kernel(const Handover handover, const Workspace from, const Workspace to) {
  const int index = blockIdx.x * kThreads + threadIdx.x, plane = blockIdx.y;
  if (index >= to.bounds.area()) return;
  const int row = to.bounds.top - from.bounds.top + index / to.bounds.width();
  const int column = to.bounds.left - from.bounds.left + index % to.bounds.width();
  to.unit(handover.to + plane)[index] =
      from.unit(handover.from + plane)[row * from.bounds.width() + column];
}

// The grid's second dimension counts the rows.
__global__ void __launch_bounds__(kThreads)
    border_kernel(const LayerPass pass, const Workspace workspace, const Rect image) {
  const int zoom = pass.zoom * pass.upscale;
  const Rect bounds = workspace.bounds.zoomed(zoom), inside = image.zoomed(zoom);
  const int y = bounds.top + blockIdx.y, x = bounds.left + blockIdx.x * kThreads + threadIdx.x;
  if (inside.has(y, x) || !inside.grown(kMaxRadius).within(bounds).has(y, x)) return;
  const int from_y = index_inside(pass.border, y, inside.bottom);
  const int from_x = index_inside(pass.border, x, inside.right);
  const int row = from_y - bounds.top, column = from_x - bounds.left;
  const bool made = bounds.has(from_y, from_x) &&
                    is_within_halo(workspace.distance(row, column, zoom), pass.halo);
  for (int plane = 0; plane < pass.tile_count / (pass.upscale * pass.upscale); ++plane) {
    Chunk* const chunks = workspace.unit(pass.result + plane * zoom * zoom);
    chunks[(y - bounds.top) * bounds.width() + x - bounds.left] =
        made ? chunks[row * bounds.width() + column] : Chunk{};
  }
}

}  // namespace

void open_workspace(const ImageView& source, const InputEncoding& input, int planes,
                    const BranchGrid& grid, int branch, int halo, const Workspace& workspace,
                    Stream stream) {
  const dim3 blocks(divide_up(workspace.bounds.area(), kThreads), planes);
  launch(workspace_kernel, blocks, kThreads, 0, stream, source, input, grid, branch, halo,
         workspace);
}

void copy_planes(const Handover& handover, const Workspace& from, const Workspace& to,
                 Stream stream) {
  const dim3 blocks(divide_up(to.bounds.area(), kThreads), handover.planes);
  launch(handover_kernel, blocks, kThreads, 0, stream, handover, from, to);
}

void fill_border(const LayerPass& pass, const Workspace& workspace, const Rect& image,
                 Stream stream) {
  const Rect bounds = workspace.bounds.zoomed(pass.zoom * pass.upscale);
  const dim3 blocks(divide_up(bounds.width(), kThreads), bounds.height());
  launch(border_kernel, blocks, kThreads, 0, stream, pass, workspace, image);
}

}  // namespace armcuda::cuda
