#include "base/buffer.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace kernfit {

void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef __linux__
  constexpr size_t kPage = 4096;
  constexpr size_t kWorthwhile = size_t{3} << 20U;
  if (bytes >= kWorthwhile && std::align(kPage, kPage, start, bytes) != nullptr) {
    madvise(start, bytes, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace kernfit
