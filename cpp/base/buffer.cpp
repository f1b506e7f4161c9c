#include "base/buffer.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace kernfit {

Memory::Memory(size_t bytes) {
  constexpr size_t kLine = 64;
  constexpr size_t kHugePage = size_t{2} << 20U;
  const size_t unit = bytes >= kHugePage * 3 / 4 ? kHugePage : kLine;
  bytes = round_up(bytes, unit);
  size_t space = bytes + unit;
  owner_ = std::make_unique_for_overwrite<std::byte[]>(space);
  start_ = owner_.get();
  std::align(unit, bytes, start_, space);
#ifdef __linux__
  if (unit == kHugePage) madvise(start_, bytes, MADV_HUGEPAGE);
#endif
}

}  // namespace kernfit
